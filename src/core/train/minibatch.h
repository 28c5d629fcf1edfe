/*
 * Mini-batch k-means (Sculley, "Web-scale k-means clustering", 2010), with spare centres that are
 * merged at the end, as Amazon documents it for SageMaker.
 */
#ifndef KM_MINIBATCH_H
#define KM_MINIBATCH_H

#include "core/train/training.h"

/*
 * Seeds k times extra_center_factor centres, moves them batch by batch, and reduces them to k.
 * Given all k centres to start from, it adds none unless the plan names a factor.
 */
extern void km_train_minibatch(KmTraining *training);

/*
 * Runs plan->epochs epochs of steps, and counts them in training->iterations.  "weights" has an
 * entry for each centre: on entry, the weight of the rows that it already stands for; on return,
 * with the new rows', each counted once however many epochs there are.  Leaves the centres
 * prepared.
 */
extern void km_minibatch_steps(KmTraining *training, bool spherical, double *weights);

#endif
