/*
 * The kernels behind km_landmarks_compare.
 */
#ifndef KM_LIKENESS_H
#define KM_LIKENESS_H

#include "core/simd/dispatch.h"
#include "core/space/landmarks.h"

/* The arrays have room for a last, partly used vector. */
typedef struct KmLikenessScratch
{
	double values[KM_MAX_LANDMARKS + 8];
	double minima[2 * KM_MAX_NEIGHBORS + 8];
	int32_t landmarks[KM_MAX_LANDMARKS + 8];
} KmLikenessScratch;

typedef struct KmLikenessKernels
{
	KmLikenesses (*compare)(const KmLandmarks *landmarks, const double *input,
							KmLikenessScratch *scratch);
} KmLikenessKernels;

KM_SIMD_DECLARE(KmLikenessKernels, km_likeness);

#endif
