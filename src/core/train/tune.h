#ifdef TUNE
#include <stdio.h>
extern double tune(const char *name, double value);
extern double NOW(void);
#define T(name, value) tune(name, value)
#else
#include <stdio.h>
#define T(name, value) (value)
#define NOW() 0.0
#endif
