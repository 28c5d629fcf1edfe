/*
 * The silhouette (Rousseeuw, 1987), in the model's metric.  A row scores (b - a) / max(a, b), where
 * a is its mean distance to the rest of its cluster and b the least such mean for another cluster.
 * A row that is alone scores 0.  A whole weight counts as that many rows.
 */
#ifndef KM_SILHOUETTE_H
#define KM_SILHOUETTE_H

#include "core/quality/scatter.h"

#define KM_SILHOUETTE_ROWS 20000
/* The rows are held in memory, so very wide ones lower the limit. */
#define KM_SILHOUETTE_CELLS 32000000

typedef struct KmSilhouetteRequest
{
	KmMetric metric;
	int64_t exact_rows;  /* with more rows than this, it is estimated */
	int64_t sample_rows; /* from about this many */
	uint64_t seed;
	int64_t population; /* if the rows are themselves a sample, the size of the whole; else 0 */
} KmSilhouetteRequest;

typedef struct KmSilhouette
{
	double mean;           /* NaN with fewer than two clusters */
	double standard_error; /* 0 if exact */
} KmSilhouette;

/* "given_rows" is the user's limit, or 0 for "default_rows" and a sample that suits the width. */
extern KmSilhouetteRequest km_silhouette_request(KmMetric metric, int dims, int64_t given_rows,
												 int64_t default_rows, uint64_t seed);

/*
 * "scatter" is that of the same rows and centres.  "by_cluster" may be NULL; it gets each cluster's
 * mean, or NaN.
 */
extern KmSilhouette km_silhouette(const KmRows *rows, const KmCenters *centers,
								  const KmScatter *scatter, const KmSilhouetteRequest *request,
								  double *by_cluster);

#endif
