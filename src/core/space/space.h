/*
 * The fitted transform from a raw row to a point, shared by training and prediction.
 *
 * An "encoded" row is a raw row in the user's units with each category spread over one column per
 * value: the form in which users read and give centres.
 */
#ifndef KM_SPACE_H
#define KM_SPACE_H

#include "core/space/layout.h"
#include "core/space/metric.h"

/* Lets a reader of rows skip work. */
typedef enum KmSpaceShape
{
	KM_SPACE_IDENTITY,
	KM_SPACE_DIAGONAL, /* exactly (raw[i] - shift[i]) * factor[i] */
	KM_SPACE_GENERAL,
	KM_SPACE_PROJECTED /* costly and not invertible: principal components or landmarks */
} KmSpaceShape;

typedef struct KmSpace
{
	KmLayout layout;
	KmMetric metric;
	KmSpaceShape shape;
	int encoded_width;
	int dims;

	/* Each of encoded_width. */
	double *shift;
	double *factor;
	double *mean;   /* of the training rows, in the user's units */
	double *spread; /* their standard deviation */

	struct KmLandmarks *landmarks; /* the last step, for kernel and spectral models; or NULL */
} KmSpace;

/* Bytes of scratch that km_space_apply needs for so many rows. */
extern size_t km_space_scratch_size(const KmSpace *space, int n_rows);

/*
 * Both arrays are row-major.  A row's point does not depend on the rows that come with it, to the
 * last bit.  Never allocates or fails, so a task may call it.
 */
extern void km_space_apply(const KmSpace *space, const double *raw, int n_rows, void *scratch,
						   double *points);

/* For centres given by the user.  Fails on a value that the space cannot take. */
extern void km_space_from_encoded(KmEnv *env, const KmSpace *space, const double *encoded,
								  double *point);
/* The inverse, for any shape but KM_SPACE_PROJECTED. */
extern void km_space_to_encoded(const KmSpace *space, const double *point, double *encoded);

/* Validates what it reads. */
extern void km_space_visit(KmCodec *codec, KmSpace *space);

#endif
