/*
 * The JSON form of the codec (see core/base/codec.h).  The visited fields make up one object.
 */
#ifndef KMEANS_JSON_CODEC_H
#define KMEANS_JSON_CODEC_H

#include "core/base/codec.h"

/* Numbers get the shortest digits that read back exactly. */
extern KmCodec *json_writer(KmEnv *env);
/* Returns the text, in the current memory context. */
extern char *json_written(KmCodec *codec);

/* Fields may come in any order.  One that may be null may also be left out. */
extern KmCodec *json_reader(KmEnv *env, const char *json, int encoding, const char *subject);
/* Fails if fields are left over. */
extern void json_read(KmCodec *codec);

#endif
