/*
 * Decides which rows a coreset keeps: sensitivity sampling (Bachem, Lucic and Krause, "Practical
 * coreset constructions for machine learning", 2017), made to work on a stream.
 *
 * A sieve fits a space to the rows that are held, and seeds pilot centres in it.  A row's chance
 * grows with its cost to the nearest pilot, and with its share of that pilot's weight.  A row that
 * is kept counts for the inverse of its chance, so sums stay unbiased whatever the pilots are.
 * Rows unlike any seen before are all kept, until they fill the coreset and a new sieve is made.
 * That is how rare clusters, sorted rows and scales that change are all met.
 */
#ifndef KM_SIEVE_H
#define KM_SIEVE_H

#include "core/stream/coreset.h"

typedef struct KmSieve KmSieve;

/* Sets the chances so that about "n_kept" of the coreset's rows pass.  None may be open. */
extern KmSieve *km_sieve_create(const KmCoreset *coreset, int64_t k, int64_t n_kept, uint64_t seed);
extern void km_sieve_free(KmSieve *sieve);

/* A KmRowFilter for the rows that the sieve was made from. */
extern bool km_sieve_keeps(void *context, int64_t row, KmTag *tag);

/* Forgets the rows that it was made from. */
extern void km_sieve_turn_to_new_rows(KmSieve *sieve);

/* Removes rows from "first" on, and raises the counts of the rest.  They are tagged doubles. */
extern void km_sieve_sift(KmSieve *sieve, KmChunk *chunk, int first);

#endif
