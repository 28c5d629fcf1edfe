/*
 * The last step of a kernel or spectral space.
 *
 * Each landmark has a place among the inputs and an image in the output.  A row's point is the sum
 * of the images, each times the row's likeness to that landmark, so its cost does not grow with the
 * number of training rows.
 */
#ifndef KM_LANDMARKS_H
#define KM_LANDMARKS_H

#include "core/base/codec.h"

#define KM_MAX_LANDMARKS 1024
#define KM_MAX_NEIGHBORS 64

typedef enum KmLikeness
{
	KM_LIKENESS_RBF,        /* exp(-gamma * squared distance) */
	KM_LIKENESS_POLYNOMIAL, /* (gamma * dot product + 1) cubed */
	KM_LIKENESS_NEIGHBORS   /* to the few nearest landmarks only; the point is then normalised */
} KmLikeness;

typedef struct KmLandmarks
{
	KmLikeness likeness;
	double gamma;
	int n_neighbors; /* up to count */
	int count;
	int input_dims;
	int dims;
	double *places; /* input_dims x count: one landmark per column */
	double *images; /* count x dims */
} KmLandmarks;

/* The landmarks that a row is like, in ascending order. */
typedef struct KmLikenesses
{
	int count;
	const int32_t *landmarks; /* NULL for all of them */
	const double *values;
} KmLikenesses;

/* Bytes of scratch for any number of rows.  Eight-byte alignment is enough. */
extern size_t km_landmarks_scratch_size(const KmLandmarks *landmarks);

/*
 * "inputs" is n_rows x input_dims, and "points" n_rows x dims; they do not overlap.  A row's point
 * does not depend on the other rows, or on the processor.  Never allocates or fails.
 */
extern void km_landmarks_apply(const KmLandmarks *landmarks, const double *inputs, int n_rows,
							   void *scratch, double *points);

/* The first half of km_landmarks_apply, which needs no images.  The result lies in "scratch". */
extern KmLikenesses km_landmarks_compare(const KmLandmarks *landmarks, const double *input,
										 void *scratch);

/* Validates what it reads.  The caller checks input_dims and dims against its own. */
extern void km_landmarks_visit(KmCodec *codec, KmLandmarks *landmarks);

#endif
