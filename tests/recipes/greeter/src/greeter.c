#include "greeter.h"

#include <stdio.h>

int greet(void) {
  char name[32];
  FILE* file = fopen(SHARE "/name", "r");
  if (file == NULL || fscanf(file, "%31s", name) != 1) return 1;
  printf("%s, %s\n", GREETING, name);
  return fclose(file);
}
