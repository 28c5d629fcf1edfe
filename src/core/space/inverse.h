/*
 * From a transformed value back to the user's units.
 */
#ifndef KM_INVERSE_H
#define KM_INVERSE_H

#include "core/space/space.h"

static inline double
km_undo_transform(KmTransform transform, double value)
{
	if (transform == KM_TRANSFORM_NONE)
		return value;
	return transform == KM_TRANSFORM_LOG ? expm1(value) : value * value;
}

#endif
