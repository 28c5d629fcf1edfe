#include "core/linear/matrix.h"

#include "core/simd/vector.h"

#define TILE_ROWS 4
#define TILE_VECTORS 4
/* So much of the right matrix stays in cache while all the rows pass over it. */
#define PANEL_CELLS 16384
#define MIN_PANEL_ROWS 16
/* Partial sums of a dot product.  The same for every vector size, so that the bits are too. */
#define DOT_LANES 16

typedef struct Product
{
	KmStrided a;
	const double *b;
	int n_inner;
	size_t n_columns;
} Product;

ALWAYS_INLINE void
add_tile(double *out, Product product, const int n_rows, const int n_vectors)
{
	Doubles sums[TILE_ROWS][TILE_VECTORS];
	const double *a = product.a.values;
	const double *b = product.b;

	for (int row = 0; row < n_rows; row++)
		for (int v = 0; v < n_vectors; v++)
			sums[row][v] = ((Doubles *) (out + row * product.n_columns))[v];
	for (int i = 0; i < product.n_inner; i++)
	{
		for (int row = 0; row < n_rows; row++)
		{
			double factor = a[row * product.a.row_step + i * product.a.column_step];

			for (int v = 0; v < n_vectors; v++)
				sums[row][v] += factor * ((const Doubles *) (b + i * product.n_columns))[v];
		}
	}
	for (int row = 0; row < n_rows; row++)
		for (int v = 0; v < n_vectors; v++)
			((Doubles *) (out + row * product.n_columns))[v] = sums[row][v];
}

ALWAYS_INLINE void
add_column(double *out, Product product, const int n_rows)
{
	double sums[TILE_ROWS];

	for (int row = 0; row < n_rows; row++)
		sums[row] = out[row * product.n_columns];
	for (int i = 0; i < product.n_inner; i++)
		for (int row = 0; row < n_rows; row++)
			sums[row] += product.a.values[row * product.a.row_step + i * product.a.column_step] *
						 product.b[i * product.n_columns];
	for (int row = 0; row < n_rows; row++)
		out[row * product.n_columns] = sums[row];
}

ALWAYS_INLINE void
add_stripe(double *out, Product product, const int n_rows, const int n_vectors)
{
	const double *b = product.b;
	const size_t tile_columns = (size_t) n_vectors * DOUBLE_LANES;
	size_t column = 0;

	for (; column + tile_columns <= product.n_columns; column += tile_columns)
	{
		product.b = b + column;
		add_tile(out + column, product, n_rows, n_vectors);
	}
	for (; column + DOUBLE_LANES <= product.n_columns; column += DOUBLE_LANES)
	{
		product.b = b + column;
		add_tile(out + column, product, n_rows, 1);
	}
	for (; column < product.n_columns; column++)
	{
		product.b = b + column;
		add_column(out + column, product, n_rows);
	}
}

static void
add_panel(double *out, KmStrided a, const double *b, int n_rows, int n_inner, int n_columns)
{
	Product product = {a, b, n_inner, n_columns};
	int row = 0;

	for (; row + TILE_ROWS <= n_rows; row += TILE_ROWS)
	{
		product.a.values = a.values + row * a.row_step;
		add_stripe(out + row * product.n_columns, product, TILE_ROWS, 2);
	}
	for (; row < n_rows; row++)
	{
		product.a.values = a.values + row * a.row_step;
		add_stripe(out + row * product.n_columns, product, 1, TILE_VECTORS);
	}
}

static void
add_product(double *out, KmStrided a, const double *b, int n_rows, int n_inner, int n_columns)
{
	int panel = KM_MAX(PANEL_CELLS / KM_MAX(n_columns, 1), MIN_PANEL_ROWS);

	for (int inner = 0; inner < n_inner; inner += panel)
		add_panel(out, (KmStrided){a.values + inner * a.column_step, a.row_step, a.column_step},
				  b + (size_t) inner * n_columns, n_rows, KM_MIN(panel, n_inner - inner),
				  n_columns);
}

static double
dot(const double *a, const double *b, int n)
{
	double total = 0;
	int i = 0;

	if (n >= DOT_LANES)
	{
		Doubles sums[DOT_LANES / DOUBLE_LANES] = {{0}};
		double lanes[DOT_LANES];

		for (; i + DOT_LANES <= n; i += DOT_LANES)
			for (int v = 0; v < DOT_LANES / DOUBLE_LANES; v++)
				sums[v] += ((const Doubles *) (a + i))[v] * ((const Doubles *) (b + i))[v];
		for (int v = 0; v < DOT_LANES / DOUBLE_LANES; v++)
			((Doubles *) lanes)[v] = sums[v];
		for (int lane = 0; lane < 4; lane++)
			total += (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]);
	}
	for (; i < n; i++)
		total += a[i] * b[i];
	return total;
}

static void
add_scaled(double *restrict out, double factor, const double *restrict a, int n)
{
	for (int i = 0; i < n; i++)
		out[i] += factor * a[i];
}

static void
rotate(double *restrict a, double *restrict b, double cosine, double sine, int n)
{
	for (int i = 0; i < n; i++)
	{
		double first = a[i];

		a[i] = cosine * first - sine * b[i];
		b[i] = sine * first + cosine * b[i];
	}
}

const KmMatrixKernels KM_SIMD_NAME(km_matrix) = {add_product, dot, add_scaled, rotate};
