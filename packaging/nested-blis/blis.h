/* Stands in for <blis.h> on systems that keep it in a folder and have no blis.pc to say so, as Fedora does. */
#include <blis/blis.h>
