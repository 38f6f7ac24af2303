/* Branches that are hard to predict: an alpha-beta search of four-in-a-row. */
#include "rounds.h"

#include <stdbool.h>
#include <string.h>

enum {
    COLUMNS = 7,
    ROWS = 6,
    DEPTH = 4,
    WIN = 10000,
    TABLE_SIZE = 256
};

typedef struct {
    uint64_t key;
    int best_column;
} Hint;

typedef struct {
    int8_t cells[COLUMNS][ROWS];
    int heights[COLUMNS];
    uint64_t key;
    uint32_t visited;
    Hint hints[TABLE_SIZE];
} Game;

static const int directions[4][2] = {{1, 0}, {0, 1}, {1, 1}, {1, -1}};
static uint64_t cell_keys[COLUMNS][ROWS][2];

void prepare(void)
{
    for (int cell = 0; cell < COLUMNS * ROWS * 2; cell++)
        cell_keys[cell / 2 / ROWS][cell / 2 % ROWS][cell % 2] = mix(mix(1, cell), cell);
}

static int run_length(const Game *game, int column, int row, int across, int up)
{
    int8_t player = game->cells[column][row];
    for (int length = 0;; length++) {
        column += across;
        row += up;
        if (column < 0 || column >= COLUMNS || row < 0 || row >= ROWS ||
            game->cells[column][row] != player)
            return length;
    }
}

/* What the top piece of a column is worth to its owner. */
static int worth_of_top(const Game *game, int column)
{
    int row = game->heights[column] - 1;
    int worth = column == COLUMNS / 2 ? 3 : 0;
    for (int i = 0; i < 4; i++) {
        int across = directions[i][0], up = directions[i][1];
        int length = 1 + run_length(game, column, row, across, up) +
                     run_length(game, column, row, -across, -up);
        if (length >= 4)
            return WIN;
        if (length == 3)
            worth += across == 0 ? 6 : 10;
        else if (length == 2)
            worth += 2;
    }
    return worth;
}

static void drop(Game *game, int column, int player)
{
    int row = game->heights[column]++;
    game->cells[column][row] = player;
    game->key ^= cell_keys[column][row][player > 0];
}

static void take_back(Game *game, int column)
{
    int row = --game->heights[column];
    game->key ^= cell_keys[column][row][game->cells[column][row] > 0];
    game->cells[column][row] = 0;
}

static int search(Game *game, int player, int depth, int score, int alpha, int beta)
{
    static const int centre_first[COLUMNS] = {3, 2, 4, 1, 5, 0, 6};
    game->visited++;
    if (depth == 0)
        return score;
    Hint *hint = &game->hints[game->key % TABLE_SIZE];
    int hinted = hint->key == game->key ? hint->best_column : -1;
    for (int i = -1; i < COLUMNS && alpha < beta; i++) {
        int column = i < 0 ? hinted : centre_first[i];
        bool is_repeat = i >= 0 && column == hinted;
        if (column < 0 || is_repeat || game->heights[column] == ROWS)
            continue;
        drop(game, column, player);
        int value = worth_of_top(game, column);
        if (value < WIN)
            value = -search(game, -player, depth - 1, -score - value, -beta, -alpha);
        take_back(game, column);
        if (value > alpha) {
            alpha = value;
            *hint = (Hint){game->key, column};
        }
    }
    return alpha;
}

uint64_t run_unit(uint32_t seed)
{
    static Game game;
    memset(&game, 0, sizeof game);
    for (int move = 0; move < 10; move++) {
        int column = next_random(&seed) % COLUMNS;
        if (game.heights[column] < ROWS)
            drop(&game, column, move % 2 ? -1 : 1);
    }
    uint64_t checksum = 0;
    for (int depth = 2; depth <= DEPTH; depth++)
        checksum = mix(checksum, search(&game, 1, depth, 0, -2 * WIN, 2 * WIN));
    return mix(checksum, game.visited);
}
