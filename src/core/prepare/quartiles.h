/*
 * Weighted quartiles of each raw column, for the robust scale.  They interpolate as
 * percentile_cont does, and a whole weight counts as that many rows.
 */
#ifndef KM_QUARTILES_H
#define KM_QUARTILES_H

#include "core/data/store.h"
#include "core/space/space.h"

typedef struct KmQuartiles
{
	double lower;
	double median;
	double upper;
} KmQuartiles;

/*
 * Of the values as the space fills and transforms them.  Of more than km_quartile_sample_rows rows
 * it reads only a sample.
 */
extern KmQuartiles *km_quartiles(KmEnv *env, const KmSpace *space, const KmStore *store);

extern int64_t km_quartile_sample_rows(int width);

#endif
