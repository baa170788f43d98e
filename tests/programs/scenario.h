/* A target for tests: it repeats one awkward activity, and checks on itself each time. */
#ifndef PERCH_TESTS_SCENARIO_H
#define PERCH_TESTS_SCENARIO_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct scenario {
    const char *name;
    void (*prepare)(void);
    void (*step)(void);
};

/* Each list ends with an empty entry. */
extern const struct scenario waiting[], computing[], locking[], handlers[], surroundings[];

/* The word after the scenario's name, and the same as a number. */
extern const char *parameter_text;
extern long parameter;

/* Ends the process with the text of a condition that does not hold. */
#define EXPECT(condition) expect(condition, #condition, __func__)
void expect(bool holds, const char *text, const char *function);

uint64_t clock_ns(void);
void compute(unsigned rounds);
void nap(void);
void use_heap(void);
void repeat_on_thread(void (*step)(void));
/* Ends the main thread. The first step comes after that, so a test sees a settled process. */
void leave_steps_to_thread(const pthread_attr_t *attributes, void (*step)(void));

/* Counts a step, and exits if the test has asked for that. */
void finish_step(void);

#endif
