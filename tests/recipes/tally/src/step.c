#include <Python.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_step"};

PyMODINIT_FUNC PyInit__step(void) {
  PyObject* module = PyModule_Create(&definition);
  if (module != NULL) PyModule_AddIntConstant(module, "STEP", STEP);
  return module;
}
