/*
 * Two versions of a model, side by side.
 */
#ifndef KM_COMPARE_H
#define KM_COMPARE_H

#include "core/data/data.h"
#include "core/model/model.h"

/* A number is NaN where it does not apply. */
typedef struct KmChange
{
	int id;
	bool in_old;
	bool in_new;
	double shift;     /* between the two centres, in the new model's space */
	double old_share; /* of the weight */
	double new_share;
} KmChange;

/* One change for each id of either model, in order of id. */
extern KmChange *km_compare_models(KmEnv *env, const KmModel *old, const KmModel *model,
								   int *n_changes);

/*
 * The inertia of "data", rows in "space", about the centres of a model that may have another
 * space.  NaN unless both have the same features.
 */
extern double km_inertia_in_space(KmEnv *env, const KmModel *model, const KmSpace *space,
								  KmData *data);

#endif
