/* Tight loops over arrays of doubles: a heat stencil, a matrix product and a linear solver. */
#include "rounds.h"

#include <math.h>
#include <string.h>

enum {
    PLATE = 64,
    HEAT_STEPS = 4,
    ORDER = 36
};

static double plate[2][PLATE][PLATE];
static double design[ORDER][ORDER], normal[ORDER][ORDER + 1];

void prepare(void)
{
    uint32_t random = 3;
    for (int row = 0; row < ORDER; row++)
        for (int column = 0; column < ORDER; column++)
            design[row][column] = next_random(&random) % 2000 / 1000.0 - 1;
}

static void diffuse(double to[PLATE][PLATE], double from[PLATE][PLATE])
{
    for (int y = 1; y < PLATE - 1; y++)
        for (int x = 1; x < PLATE - 1; x++)
            to[y][x] = 0.2 * (from[y][x] + from[y - 1][x] + from[y + 1][x] + from[y][x - 1] +
                              from[y][x + 1]);
}

static void heat_plate(uint32_t seed)
{
    memset(plate, 0, sizeof plate);
    for (int source = 0; source < 200; source++) {
        uint32_t place = next_random(&seed);
        plate[0][place % PLATE][place / PLATE % PLATE] = source;
    }
    for (int step = 0; step < HEAT_STEPS; step++)
        diffuse(plate[(step + 1) % 2], plate[step % 2]);
}

/* The equations of a ridge regression, with the plate's diagonal on the right-hand side. */
static void build_equations(void)
{
    for (int row = 0; row < ORDER; row++) {
        for (int column = 0; column < ORDER; column++) {
            double sum = row == column;
            for (int i = 0; i < ORDER; i++)
                sum += design[i][row] * design[i][column];
            normal[row][column] = sum;
        }
        normal[row][ORDER] = plate[HEAT_STEPS % 2][row][row];
    }
}

/* The matrix is positive definite, so elimination needs no pivoting. */
static void solve(double solution[ORDER])
{
    for (int pivot = 0; pivot < ORDER; pivot++) {
        for (int row = pivot + 1; row < ORDER; row++) {
            double factor = normal[row][pivot] / normal[pivot][pivot];
            for (int column = pivot; column <= ORDER; column++)
                normal[row][column] -= factor * normal[pivot][column];
        }
    }
    for (int row = ORDER - 1; row >= 0; row--) {
        double rest = normal[row][ORDER];
        for (int column = row + 1; column < ORDER; column++)
            rest -= normal[row][column] * solution[column];
        solution[row] = rest / normal[row][row];
    }
}

uint64_t run_unit(uint32_t seed)
{
    double solution[ORDER];
    heat_plate(seed);
    build_equations();
    solve(solution);
    uint64_t checksum = 0;
    for (int i = 0; i < ORDER; i++)
        checksum = mix(checksum, (uint64_t)(fabs(solution[i]) * 1e9));
    return checksum;
}
