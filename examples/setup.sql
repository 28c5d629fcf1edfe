-- What the examples start with.  Run them from the top of the checkout; "-v out=DIR" chooses where
-- their pictures go.
\set ON_ERROR_STOP on
\set QUIET on
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS kmeans;
RESET client_min_messages;
\if :{?out}
\else
	\set out build
\endif
