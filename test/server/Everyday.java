import java.sql.*;

/** The everyday calls through JDBC, for test_drivers.py. Prints each result on a line. */
public class Everyday {
    static Connection connection;

    static Object call(String sql, Object... parameters) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < parameters.length; i++) {
                statement.setObject(i + 1, parameters[i]);
            }
            ResultSet result = statement.executeQuery();
            result.next();
            Object value = result.getObject(1);
            System.out.println(value);
            return value;
        }
    }

    public static void main(String[] arguments) throws SQLException {
        connection = DriverManager.getConnection(arguments[0]);
        String[] features = {"x", "y"};
        call("SELECT version FROM kmeans.train(?, ?, ?, ?)", "jdbc", "t", 2, features);
        call("SELECT version FROM kmeans.train(?, ?, ?, ?, ?::jsonb)",
                "jdbc", "t", 2L, features, "{\"seed\": 1}");
        call("SELECT version FROM kmeans.update(?, ?)", "jdbc", "t");
        call("SELECT kmeans.promote(?, ?)", "jdbc", 1);
        call("SELECT true FROM kmeans.set_name(?, ?, ?)", "jdbc", 2, "far");

        connection.setAutoCommit(false);
        connection.setReadOnly(true);
        // The driver prepares a statement on the server, with binary values, from its fifth use.
        for (int i = 0; i < 6; i++) {
            call("SELECT kmeans.predict(?, ?, ?)", "jdbc", 9.5, 9);
            call("SELECT kmeans.predict(?, ?)", "jdbc", new double[] {0, 1});
            call("SELECT kmeans.predict_name(?, ?)", "jdbc", "{\"y\": 9, \"x\": 9}");
            call("SELECT size FROM kmeans.centers(?)", "jdbc");
        }
        call("SELECT count(*) FROM kmeans.centers(kmeans.fit(?, ?, ?))", "t", 2, features);

        PreparedStatement load = connection.prepareStatement("SELECT kmeans.load(?)");
        load.setString(1, "jdbc");
        ResultSet loaded = load.executeQuery();
        loaded.next();
        call("SELECT kmeans.predict(?, ?, ?)", loaded.getObject(1), 9, 9);
    }
}
