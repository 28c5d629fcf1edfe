/* The input is a geometry or a geography. */
#include <stdlib.h>

#include "core/formats/postgis.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	KmGeoPoint point;

	if (km_postgis_read((const char *) data, size, &point) == KM_SHAPE_POINT &&
		(point.n_coordinates < 2 || point.n_coordinates > 3 || point.srid < 0))
		abort();
	return 0;
}
