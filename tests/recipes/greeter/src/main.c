#include "greeter.h"

int main(void) { return greet(); }
