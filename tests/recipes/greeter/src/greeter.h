#pragma once

int greet(void);
