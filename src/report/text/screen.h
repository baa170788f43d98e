/* Fitting finished text to a terminal. Every character is taken to be one column wide. */
#ifndef PERCH_REPORT_TEXT_SCREEN_H
#define PERCH_REPORT_TEXT_SCREEN_H

#include <stdbool.h>
#include <stdio.h>

/* 0 stands for no limit. */
struct screen {
    size_t width, height;
};

/* The size of the terminal that a file is, if it is one. */
struct screen screen_of(FILE *file);

size_t columns_of(const char *text);

/* Prints text, without its middle if it has more than `columns`. */
void print_elided(FILE *file, const char *text, size_t columns);

/*
 * Sentences are wrapped. Rows of tables, which have two spaces in a row, are cut. What does not fit
 * the height is left out and counted: with `share`, the tail of each long paragraph, and otherwise
 * the end of the text. The notes keep their room.
 */
void screen_print(FILE *file, struct screen screen, const char *text, bool share);

#endif
