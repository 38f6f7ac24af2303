/*
 * The steps of a small vision pipeline on one video frame: colour conversion, a blur, a search for
 * motion, a quantised layer and a float one, and a scan of the labels. Some are written with
 * intrinsics, as codecs and inference libraries are, and the rest are left to clang's vectoriser.
 * Each intrinsic kernel has a plain twin, which the native build uses to check it.
 */
#include "rounds.h"

#include <stdlib.h>
#include <string.h>

#ifdef __wasm_simd128__
#include <wasm_simd128.h>
#endif

enum {
    WIDTH = 128,
    HEIGHT = 96,
    PIXELS = WIDTH * HEIGHT,
    BLOCK = 16,
    REACH = 2,
    INPUTS = 1024,
    HIDDEN = 96,
    CLASSES = 256,
    TEXT_BYTES = 16384,
};

static uint32_t scene[2 * PIXELS];
static uint8_t grey[PIXELS], smooth[PIXELS], reference[PIXELS];
static int8_t filters[HIDDEN][INPUTS];
static float weights[HIDDEN][CLASSES], hidden[HIDDEN], scores[CLASSES];
static char labels[TEXT_BYTES];

void prepare(void)
{
    uint32_t random = 11;
    for (int i = 0; i < 2 * PIXELS; i++)
        scene[i] = (next_random(&random) & 0x3f3f3f) + (i % WIDTH + i / WIDTH) % 192 * 0x010101;
    for (int i = 0; i < PIXELS; i++)
        reference[i] = scene[i] >> 8 & 0xff;
    for (int unit = 0; unit < HIDDEN; unit++) {
        for (int i = 0; i < INPUTS; i++)
            filters[unit][i] = (int8_t)next_random(&random);
        for (int i = 0; i < CLASSES; i++)
            weights[unit][i] = (float)(next_random(&random) % 2001) / 1000 - 1;
    }
    for (int i = 0; i < TEXT_BYTES; i++)
        labels[i] = (char)(next_random(&random) % 24 ? 'a' + next_random(&random) % 26 : ',');
}

static void to_grey(const uint32_t *pixels)
{
    for (int i = 0; i < PIXELS; i++) {
        uint32_t red = pixels[i] & 0xff, green = pixels[i] >> 8 & 0xff;
        grey[i] = (uint8_t)((77 * red + 150 * green + 29 * (pixels[i] >> 16 & 0xff)) >> 8);
    }
}

#ifdef __wasm_simd128__

static v128_t blur_8(const uint8_t *at)
{
    v128_t across = wasm_i16x8_add(wasm_u16x8_load8x8(at - 1), wasm_u16x8_load8x8(at + 1));
    v128_t down = wasm_i16x8_add(wasm_u16x8_load8x8(at - WIDTH), wasm_u16x8_load8x8(at + WIDTH));
    v128_t centre = wasm_i16x8_add(wasm_i16x8_shl(wasm_u16x8_load8x8(at), 2), wasm_i16x8_splat(4));
    return wasm_u16x8_shr(wasm_i16x8_add(centre, wasm_i16x8_add(across, down)), 3);
}

static void blur(void)
{
    for (int i = WIDTH; i < PIXELS - WIDTH; i += 16)
        wasm_v128_store(smooth + i,
                        wasm_u8x16_narrow_i16x8(blur_8(grey + i), blur_8(grey + i + 8)));
}

static int32_t sum_of_lanes(v128_t sums)
{
    sums = wasm_i32x4_add(sums, wasm_i32x4_shuffle(sums, sums, 2, 3, 0, 1));
    return wasm_i32x4_extract_lane(sums, 0) + wasm_i32x4_extract_lane(sums, 1);
}

static int32_t block_difference(const uint8_t *ours, const uint8_t *theirs)
{
    v128_t sums = wasm_i16x8_splat(0);
    for (int at = 0; at < BLOCK * WIDTH; at += WIDTH) {
        v128_t a = wasm_v128_load(ours + at), b = wasm_v128_load(theirs + at);
        v128_t gaps = wasm_v128_or(wasm_u8x16_sub_sat(a, b), wasm_u8x16_sub_sat(b, a));
        sums = wasm_i16x8_add(sums, wasm_u16x8_extadd_pairwise_u8x16(gaps));
    }
    return sum_of_lanes(wasm_u32x4_extadd_pairwise_u16x8(sums));
}

static int32_t dot_product(const uint8_t *inputs, const int8_t *filter)
{
    v128_t sums = wasm_i32x4_splat(0);
    for (int i = 0; i < INPUTS; i += 8)
        sums = wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(wasm_u16x8_load8x8(inputs + i),
                                                         wasm_i16x8_load8x8(filter + i)));
    return sum_of_lanes(sums);
}

static void quantise_scores(uint8_t *levels)
{
    for (int i = 0; i < CLASSES; i += 8) {
        v128_t halves[2];
        for (int half = 0; half < 2; half++) {
            v128_t positive =
                wasm_f32x4_max(wasm_v128_load(scores + i + 4 * half), wasm_f32x4_splat(0));
            halves[half] = wasm_i32x4_trunc_sat_f32x4(wasm_f32x4_sqrt(positive));
        }
        v128_t words = wasm_i16x8_narrow_i32x4(halves[0], halves[1]);
        wasm_v128_store64_lane(levels + i, wasm_u8x16_narrow_i16x8(words, words), 0);
    }
}

static uint32_t matches_in_16(const char *text, char wanted)
{
    return wasm_i8x16_bitmask(wasm_i8x16_eq(wasm_v128_load(text), wasm_i8x16_splat(wanted)));
}

#else

static void blur(void)
{
    for (int i = WIDTH; i < PIXELS - WIDTH; i++) {
        uint16_t around = grey[i - WIDTH] + grey[i - 1] + grey[i + 1] + grey[i + WIDTH];
        smooth[i] = (uint8_t)((uint16_t)(4 * grey[i] + around + 4) >> 3);
    }
}

static int32_t block_difference(const uint8_t *ours, const uint8_t *theirs)
{
    int32_t sum = 0;
    for (int row = 0; row < BLOCK * WIDTH; row += WIDTH)
        for (int at = row; at < row + BLOCK; at++)
            sum += abs(ours[at] - theirs[at]);
    return sum;
}

static int32_t dot_product(const uint8_t *inputs, const int8_t *filter)
{
    int32_t sum = 0;
    for (int i = 0; i < INPUTS; i++)
        sum += inputs[i] * filter[i];
    return sum;
}

static void quantise_scores(uint8_t *levels)
{
    for (int i = 0; i < CLASSES; i++) {
        float root = scores[i] > 0 ? __builtin_sqrtf(scores[i]) : 0;
        levels[i] = root < UINT8_MAX ? (uint8_t)root : UINT8_MAX;
    }
}

static uint32_t matches_in_16(const char *text, char wanted)
{
    uint32_t matches = 0;
    for (int i = 0; i < 16; i++)
        matches |= (uint32_t)(text[i] == wanted) << i;
    return matches;
}

#endif

/* The least difference between the block there and those near it in the reference frame. */
static int32_t best_match(int corner)
{
    int32_t best = INT32_MAX;
    for (int down = -REACH; down <= REACH; down++) {
        for (int right = -REACH; right <= REACH; right++) {
            int32_t difference =
                block_difference(smooth + corner, reference + corner + down * WIDTH + right);
            best = difference < best ? difference : best;
        }
    }
    return best;
}

static void classify(const uint8_t *patch)
{
    for (int unit = 0; unit < HIDDEN; unit++)
        hidden[unit] = (float)dot_product(patch, filters[unit]) / 256;
    memset(scores, 0, sizeof scores);
    for (int unit = 0; unit < HIDDEN; unit++)
        for (int i = 0; i < CLASSES; i++)
            scores[i] += hidden[unit] * weights[unit][i];
}

static uint32_t count_labels_starting_with(char initial)
{
    uint32_t count = 0;
    for (int at = 0; at + 16 < TEXT_BYTES; at += 16)
        count += __builtin_popcount(matches_in_16(labels + at, ',') &
                                    matches_in_16(labels + at + 1, initial));
    return count;
}

uint64_t run_unit(uint32_t seed)
{
    to_grey(scene + next_random(&seed) % PIXELS);
    blur();
    uint64_t checksum = 0;
    for (int top = BLOCK; top < HEIGHT - BLOCK; top += BLOCK)
        for (int left = BLOCK; left < WIDTH - BLOCK; left += BLOCK)
            checksum = mix(checksum, (uint32_t)best_match(top * WIDTH + left));

    uint64_t levels[CLASSES / sizeof(uint64_t)];
    classify(smooth + next_random(&seed) % (PIXELS - INPUTS));
    quantise_scores((uint8_t *)levels);
    for (size_t i = 0; i < CLASSES / sizeof(uint64_t); i++)
        checksum = mix(checksum, levels[i]);
    return mix(checksum, count_labels_starting_with((char)('a' + checksum % 26)));
}
