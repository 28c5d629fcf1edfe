#include "core/train/seeding.h"

#include "core/simd/vector.h"

#define PANEL_VECTORS (KM_PANEL / FLOAT_LANES)
#define TOGETHER (PANEL_VECTORS < 4 ? PANEL_VECTORS : 4)
/* Panels summed in float32 before the sum is widened. */
#define PANELS_PER_SUM 16

static void
panel_costs(const float *panel, const float *candidates, int n_candidates, int dims, float *costs,
			size_t stride)
{
	for (size_t c = 0; c < (size_t) n_candidates; c += KM_CANDIDATE_STEP)
		for (int first = 0; first < PANEL_VECTORS; first += TOGETHER)
		{
			Floats sums[KM_CANDIDATE_STEP][TOGETHER] = {{{0}}};

			for (size_t i = 0; i < (size_t) dims; i++)
			{
				UNROLL for (int v = 0; v < TOGETHER; v++)
				{
					Floats values = ((const Floats *) (panel + i * KM_PANEL))[first + v];

					UNROLL for (int s = 0; s < KM_CANDIDATE_STEP; s++)
					{
						Floats difference = values - candidates[(c + s) * dims + i];

						sums[s][v] = floats_multiply_add(difference, difference, sums[s][v]);
					}
				}
			}
			UNROLL for (int s = 0; s < KM_CANDIDATE_STEP; s++)
			{
				UNROLL for (int v = 0; v < TOGETHER; v++)
				{
					((Floats *) (costs + (c + s) * stride))[first + v] = sums[s][v];
				}
			}
		}
}

ALWAYS_INLINE Floats
panel_potential(const float *weights, const float *least, const float *costs)
{
	Floats sum = {0};

	UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
	{
		sum = floats_multiply_add(
			((const Floats *) weights)[v],
			floats_min(((const Floats *) least)[v], ((const Floats *) costs)[v]), sum);
	}
	return sum;
}

static double
potential(const float *weights, const float *least, const float *costs, size_t count)
{
	double total = 0;

	for (size_t i = 0; i < count;)
	{
		size_t end = KM_MIN(count, i + (size_t) PANELS_PER_SUM * KM_PANEL);
		Floats sum = {0};

		for (; i < end; i += KM_PANEL)
			sum += panel_potential(weights + i, least + i, costs + i);
		total += floats_total(sum);
	}
	return total;
}

static void
lower(const float *weights, float *least, const float *costs, size_t count, double *panel_sums)
{
	for (size_t i = 0; i < count; i += KM_PANEL)
	{
		*panel_sums++ = floats_total(panel_potential(weights + i, least + i, costs + i));
		UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
		{
			((Floats *) (least + i))[v] =
				floats_min(((Floats *) (least + i))[v], ((const Floats *) (costs + i))[v]);
		}
	}
}

const KmSeedingKernels KM_SIMD_NAME(km_seeding_kernels) = {panel_costs, potential, lower};
