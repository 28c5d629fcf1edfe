/*
 * Taking rows into a space, and centres out of it.
 */
#include "core/space/space.h"

#include <string.h>

#include "core/base/threads.h"
#include "core/linear/matrix.h"
#include "core/space/domain.h"
#include "core/space/landmarks.h"
#include "core/space/steps.h"

/* Rows pass through the steps in chunks of about this many cells, which stay in cache. */
#define CHUNK_CELLS 2048
#define MIN_CHUNK_ROWS 16
#define GLOBE_DIMS 3

const char *const km_metric_labels[] = {"euclidean", "cosine",    "manhattan",
										"huber",     "haversine", NULL};
const char *const km_scale_labels[] = {"auto", "none", "standard", "minmax", "robust", NULL};
const char *const km_transform_labels[] = {"none", "log", "sqrt", NULL};

typedef struct Buffers
{
	double *encoded;
	double *components;
	void *landmarks;
} Buffers;

static KmSpaceShape
shape_of(const KmSpace *space)
{
	/* On the sphere, a centre's indicators are no longer shares. */
	if (space->n_components > 0 || space->landmarks != NULL || space->hides_features ||
		(space->metric == KM_METRIC_COSINE && km_layout_has_categories(&space->layout)))
		return KM_SPACE_PROJECTED;
	if (space->encodes || space->is_transformed || km_metric_is_spherical(space->metric))
		return KM_SPACE_GENERAL;
	return space->is_scaled ? KM_SPACE_DIAGONAL : KM_SPACE_IDENTITY;
}

void
km_space_finish(KmSpace *space)
{
	space->encodes = space->fill != NULL || km_layout_has_categories(&space->layout);
	space->is_transformed = false;
	for (int i = 0; i < space->layout.n_features; i++)
		space->is_transformed |= space->transforms[i] != KM_TRANSFORM_NONE;
	space->is_scaled = false;
	space->may_overflow = false;
	for (int i = 0; i < space->encoded_width; i++)
	{
		space->is_scaled |= space->shift[i] != 0 || space->factor[i] != 1;
		space->may_overflow |=
			(KM_MAX_MAGNITUDE + fabs(space->shift[i])) * space->factor[i] > KM_MAX_SCALED;
	}
	space->checks_rows =
		space->may_overflow || space->is_transformed || km_metric_is_spherical(space->metric);
	space->shape = shape_of(space);

	if (space->landmarks != NULL)
		space->dims = space->landmarks->dims;
	else if (space->n_components > 0)
		space->dims = space->n_components;
	else
		space->dims = space->metric == KM_METRIC_HAVERSINE ? GLOBE_DIMS : space->encoded_width;
}

/* "values" are the feature's own, and begin at this encoded column. */
static void
check_feature(KmEnv *env, const KmSpace *space, int feature, int column, const double *values)
{
	const KmLayout *layout = &space->layout;
	KmTransform transform = space->transforms[feature];

	if (transform != KM_TRANSFORM_NONE)
		km_check_transformable(env, layout, feature, transform, values);
	for (int i = 0; space->may_overflow && i < layout->features[feature].width; i++, column++)
	{
		if (fabs(km_transform(transform, values[i]) - space->shift[column]) *
				space->factor[column] >
			KM_MAX_SCALED)
			km_fail(env, KM_ERROR_RANGE, NULL, "%s has the value %g, which overflows when scaled",
					km_feature_label(layout, feature).text, values[i]);
	}
}

static void
check_features(KmEnv *env, const KmSpace *space, const double *values, bool is_encoded)
{
	int column = 0;

	for (int i = 0; i < space->layout.n_features; i++)
	{
		const KmFeature *feature = &space->layout.features[i];

		if (feature->kind != KM_FEATURE_CATEGORY)
			check_feature(env, space, i, column, values);
		column += km_feature_encoded_width(feature);
		values += is_encoded ? km_feature_encoded_width(feature) : feature->width;
	}
}

static bool
has_direction(const KmSpace *space, const double *raw)
{
	int column = 0;

	for (int i = 0; i < space->layout.n_features; i++)
	{
		const KmFeature *feature = &space->layout.features[i];
		bool fills_with_zero = space->fills[i];

		for (int j = 0; fills_with_zero && j < feature->width; j++)
			fills_with_zero = space->fill[column + j] == 0;
		if (km_gives_direction(feature, raw + column, fills_with_zero))
			return true;
		column += feature->width;
	}
	return false;
}

bool
km_space_check_row(KmEnv *env, const KmSpace *space, const double *raw)
{
	if (space->is_transformed || space->may_overflow)
		check_features(env, space, raw, false);
	if (space->metric == KM_METRIC_HAVERSINE)
		km_check_place(env, &space->layout, raw);
	return space->metric != KM_METRIC_COSINE || has_direction(space, raw);
}

static void
encode_category(const KmSpace *space, const KmFeature *feature, int column, const double *raw,
				int n_rows, double *encoded)
{
	double fill = space->fill == NULL ? KM_UNSEEN_CATEGORY : space->fill[column];

	for (size_t row = 0; row < (size_t) n_rows; row++)
	{
		double code = raw[row * space->layout.width + column];

		code = isnan(code) ? fill : code;
		if (code >= 0 && code < feature->n_categories)
			encoded[row * space->encoded_width + (int) code] = 1;
	}
}

/* Takes the features in runs: any numbers, then a category. */
static void
encode_rows(const KmSpace *space, const double *raw, int n_rows, double *encoded)
{
	const KmFeature *feature = space->layout.features;
	const KmFeature *end = feature + space->layout.n_features;
	int column = 0;

	/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): NULL scratch is never used */
	memset(encoded, 0, sizeof(double) * n_rows * space->encoded_width);
	for (;; feature++)
	{
		int first = column;

		for (; feature < end && feature->kind != KM_FEATURE_CATEGORY; feature++)
			column += feature->width;
		if (column > first)
			km_space_steps()->fill(raw + first, space->layout.width, n_rows, column - first,
								   space->fill == NULL ? NULL : space->fill + first, encoded,
								   space->encoded_width);
		if (feature == end)
			return;
		encoded += column - first;
		encode_category(space, feature, column++, raw, n_rows, encoded);
		encoded += feature->n_categories;
	}
}

void
km_space_encode(const KmSpace *space, const double *raw, double *encoded)
{
	encode_rows(space, raw, 1, encoded);
}

/* Vectors run along the longer side of the block. */
static void
transform_block(KmTransform transform, double *values, size_t row_step, int n_rows, int width)
{
	if (width > n_rows)
	{
		for (int row = 0; row < n_rows; row++)
			km_space_steps()->transform(transform, values + row * row_step, 1, width);
	}
	else
	{
		for (int column = 0; column < width; column++)
			km_space_steps()->transform(transform, values + column, row_step, n_rows);
	}
}

static void
transform_rows(const KmSpace *space, int n_rows, double *rows)
{
	for (int i = 0; i < space->layout.n_features; i++)
	{
		int width = km_feature_encoded_width(&space->layout.features[i]);
		KmTransform transform = space->transforms[i];

		if (transform != KM_TRANSFORM_NONE)
			transform_block(transform, rows, space->encoded_width, n_rows, width);
		rows += width;
	}
}

static void
copy_rows(const double *rows, size_t n_rows, int width, double *out)
{
	if (out != rows)
		/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): NULL scratch is never used */
		memcpy(out, rows, sizeof(double) * n_rows * width);
}

static void
scale_rows(const KmSpace *space, const double *rows, int n_rows, double *out)
{
	int width = space->encoded_width;

	if (space->is_transformed)
	{
		copy_rows(rows, n_rows, width, out);
		transform_rows(space, n_rows, out);
		rows = out;
	}
	if (space->is_scaled)
	{
		km_space_steps()->scale(rows, n_rows, width, space->shift, space->factor, out);
		rows = out;
	}
	if (space->metric == KM_METRIC_COSINE)
		km_space_steps()->normalize(rows, n_rows, width, out);
	else
		copy_rows(rows, n_rows, width, out);
}

void
km_space_scale(const KmSpace *space, const double *encoded, double *scaled)
{
	scale_rows(space, encoded, 1, scaled);
}

static void
project_rows(const KmSpace *space, const double *scaled, int n_rows, double *out)
{
	memset(out, 0, sizeof(double) * n_rows * space->n_components);
	km_matrix()->add_product(out, (KmStrided){scaled, space->encoded_width, 1}, space->axes, n_rows,
							 space->encoded_width, space->n_components);
	if (space->metric == KM_METRIC_COSINE)
		km_space_steps()->normalize(out, n_rows, space->n_components, out);
}

/* Whether the encoded columns are the point's own, so that every step can work in place. */
static bool
keeps_columns(const KmSpace *space)
{
	return space->n_components == 0 && space->landmarks == NULL &&
		   space->metric != KM_METRIC_HAVERSINE;
}

static void
apply_encoded(const KmSpace *space, const double *encoded, int n_rows, const Buffers *buffers,
			  double *points)
{
	double *current = keeps_columns(space) ? points : buffers->encoded;

	if (space->metric == KM_METRIC_HAVERSINE)
	{
		km_space_steps()->place_on_globe(encoded, n_rows, points);
		return;
	}
	scale_rows(space, encoded, n_rows, current);
	if (space->n_components > 0)
	{
		current = space->landmarks == NULL ? points : buffers->components;
		project_rows(space, buffers->encoded, n_rows, current);
	}
	if (space->landmarks != NULL)
		km_landmarks_apply(space->landmarks, current, n_rows, buffers->landmarks, points);
}

static int
chunk_rows(const KmSpace *space, int n_rows)
{
	if (n_rows <= MIN_CHUNK_ROWS)
		return n_rows;
	return KM_MIN(n_rows, KM_ROUND_UP(CHUNK_CELLS / space->encoded_width + 1, MIN_CHUNK_ROWS));
}

static Buffers
carve_buffers(KmCarver *carver, const KmSpace *space, size_t n_rows)
{
	Buffers buffers = {0};

	if (!keeps_columns(space))
		buffers.encoded = KM_CARVE(carver, double, (n_rows * space->encoded_width));
	if (space->landmarks != NULL)
	{
		buffers.components = KM_CARVE(carver, double, (n_rows * space->n_components));
		buffers.landmarks = km_carve(carver, km_landmarks_scratch_size(space->landmarks));
	}
	return buffers;
}

size_t
km_space_scratch_size(const KmSpace *space, int n_rows)
{
	KmCarver carver = {0};

	carve_buffers(&carver, space, chunk_rows(space, n_rows));
	return carver.used;
}

void
km_space_apply(const KmSpace *space, const double *raw, int n_rows, void *scratch, double *points)
{
	KmCarver carver = {scratch, 0};
	int chunk = chunk_rows(space, n_rows);
	Buffers buffers = carve_buffers(&carver, space, chunk);

	for (int first = 0; first < n_rows; first += chunk)
	{
		int count = KM_MIN(chunk, n_rows - first);
		const double *rows = raw + (size_t) first * space->layout.width;
		double *out = points + (size_t) first * space->dims;

		if (space->encodes)
		{
			double *encoded = keeps_columns(space) ? out : buffers.encoded;

			encode_rows(space, rows, count, encoded);
			rows = encoded;
		}
		apply_encoded(space, rows, count, &buffers, out);
	}
}

static void
check_center(KmEnv *env, const KmSpace *space, const double *encoded)
{
	bool is_zero = true;

	for (int i = 0; i < space->encoded_width; i++)
	{
		if (!(fabs(encoded[i]) <= KM_MAX_MAGNITUDE))
			km_fail(env, KM_ERROR_RANGE, NULL, "a centre has the value %g, which is out of range",
					encoded[i]);
		is_zero &= encoded[i] == 0;
	}
	check_features(env, space, encoded, true);
	if (space->metric == KM_METRIC_HAVERSINE)
		km_check_place(env, &space->layout, encoded);
	if (space->metric == KM_METRIC_COSINE && is_zero)
		km_fail(env, KM_ERROR_VALUE, NULL,
				"a centre is a zero vector, which has no direction for metric \"cosine\"");
}

void
km_space_from_encoded(KmEnv *env, const KmSpace *space, const double *encoded, double *point)
{
	size_t size = km_space_scratch_size(space, 1);
	KmCarver carver = {size > 0 ? km_alloc(env, size) : NULL, 0};
	Buffers buffers = carve_buffers(&carver, space, 1);

	check_center(env, space, encoded);
	apply_encoded(space, encoded, 1, &buffers, point);
	km_free(env, carver.base);
}

static double
unscale(const KmSpace *space, KmTransform transform, int column, double value)
{
	if (space->factor[column] == 0)
		return space->mean[column];
	value = value / space->factor[column] + space->shift[column];
	/* Rounding may leave a centre of zeros just below zero. */
	if (transform != KM_TRANSFORM_NONE)
		value = km_undo_transform(transform, fmax(value, 0));
	return KM_CLAMP(value, -KM_MAX_MAGNITUDE, KM_MAX_MAGNITUDE);
}

void
km_space_to_encoded(const KmSpace *space, const double *point, double *encoded)
{
	int column = 0;

	if (space->metric == KM_METRIC_HAVERSINE)
	{
		encoded[0] = atan2(point[1], point[0]) / M_PI * 180;
		encoded[1] = atan2(point[2], hypot(point[0], point[1])) / M_PI * 180;
		return;
	}
	for (int i = 0; i < space->layout.n_features; i++)
	{
		int end = column + km_feature_encoded_width(&space->layout.features[i]);

		for (; column < end; column++)
			encoded[column] = unscale(space, space->transforms[i], column, point[column]);
	}
}
