/* A server that was built against an old glibc, as conda-forge's is, asks for this former header.
 */
#include <locale.h>
