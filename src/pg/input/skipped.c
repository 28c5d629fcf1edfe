/*
 * Telling the user which rows were left out, and why.
 */
#include "postgres.h"

#include "pg/input/decoder_state.h"

#define MAX_LISTED_FEATURES 10

void
decoder_add_skipped(Decoder *decoder, const Decoder *other_decoder)
{
	DecoderState *state = (DecoderState *) decoder;
	const DecoderState *other = (const DecoderState *) other_decoder;

	decoder->n_skipped += other_decoder->n_skipped;
	state->n_null_points += other->n_null_points;
	state->n_missing_weights += other->n_missing_weights;
	state->n_zero_vectors += other->n_zero_vectors;
	if (decoder->layout.n_features == other_decoder->layout.n_features)
		for (int i = 0; i < decoder->layout.n_features; i++)
			state->features[i].n_missing += other->features[i].n_missing;
}

static void
add_reason(StringInfo reasons, int64 n_rows, const char *reason)
{
	if (n_rows > 0)
		appendStringInfo(reasons, "%s%lld %s", reasons->len > 0 ? ", " : "", (long long) n_rows,
						 reason);
}

static const char *
lacking(const char *name)
{
	return psprintf("with NULL or NaN in \"%s\"", name);
}

static void
add_missing_features(StringInfo reasons, const DecoderState *state)
{
	const KmLayout *layout = &state->public.layout;
	int n_listed = 0;

	for (int i = 0; i < layout->n_features; i++)
	{
		const char *name = layout->features[i].name;

		if (state->features[i].n_missing == 0 || n_listed++ >= MAX_LISTED_FEATURES)
			continue;
		add_reason(reasons, state->features[i].n_missing,
				   name != NULL             ? lacking(name)
				   : layout->n_features > 1 ? psprintf("with NULL or NaN in feature %d", i + 1)
											: "with NULL or NaN in the point");
	}
	if (n_listed > MAX_LISTED_FEATURES)
		appendStringInfo(reasons, ", some with NULL or NaN in %d more",
						 n_listed - MAX_LISTED_FEATURES);
}

/* Completes "skipped ...". */
static char *
describe_skipped(const DecoderState *state)
{
	int64 n_skipped = state->public.n_skipped;
	StringInfoData reasons;

	initStringInfo(&reasons);
	add_missing_features(&reasons, state);
	add_reason(&reasons, state->n_null_points, "with a NULL point");
	add_reason(&reasons, state->n_missing_weights,
			   state->weight_name != NULL ? lacking(state->weight_name)
										  : "with a NULL or NaN weight");
	add_reason(&reasons, state->n_zero_vectors, "with a zero vector, which has no direction");
	return psprintf("%lld %s: %s", (long long) n_skipped, n_skipped == 1 ? "row" : "rows",
					reasons.data);
}

void
decoder_announce_skipped(const Decoder *decoder)
{
	if (decoder->n_skipped > 0)
		ereport(NOTICE, (errmsg("skipped %s", describe_skipped((const DecoderState *) decoder))));
}

char *
decoder_skipped_detail(const Decoder *decoder)
{
	if (decoder->n_skipped == 0)
		return NULL;
	return psprintf("Skipped %s.", describe_skipped((const DecoderState *) decoder));
}
