"""Prints the NVIDIA driver's CUDA version, then the capability and name of each GPU."""

import ctypes
import sys

COMPUTE_CAPABILITY_MAJOR = 75
COMPUTE_CAPABILITY_MINOR = 76

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError:
    sys.exit(0)

version, count, device, major, minor = (ctypes.c_int() for _ in range(5))
if driver.cuDriverGetVersion(ctypes.byref(version)) != 0:
    sys.exit(0)  # The toolkit's stub library.
print(f"{version.value // 1000}.{version.value % 1000 // 10}")
if driver.cuInit(0) == 0:
    driver.cuDeviceGetCount(ctypes.byref(count))
for index in range(count.value):
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), COMPUTE_CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), COMPUTE_CAPABILITY_MINOR, device)
    print(f"{major.value}.{minor.value} {name.value.decode(errors='replace')}")
