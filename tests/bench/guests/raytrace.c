/* Single-precision floats in small structs: a ray tracer with shadows and reflections. */
#include "rounds.h"

#include <math.h>

enum {
    SPHERES = 24,
    IMAGE_SIZE = 256,
    TILE_SIZE = 16,
    BOUNCES = 3
};

typedef struct {
    float x, y, z;
} Vector;

typedef struct {
    Vector centre, colour;
    float radius, shine;
} Sphere;

static Sphere spheres[SPHERES];
static const Vector lamp = {-6, 9, 2};

static Vector add_scaled(Vector a, Vector b, float factor)
{
    return (Vector){a.x + b.x * factor, a.y + b.y * factor, a.z + b.z * factor};
}

static float dot(Vector a, Vector b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static Vector direction_to(Vector from, Vector to)
{
    Vector way = add_scaled(to, from, -1);
    float inverse = 1 / sqrtf(dot(way, way));
    return (Vector){way.x * inverse, way.y * inverse, way.z * inverse};
}

static float between(uint32_t *random, float low, float high)
{
    return low + (high - low) * (float)(next_random(random) % 1000) / 1000;
}

void prepare(void)
{
    uint32_t random = 7;
    spheres[0] = (Sphere){{0, -103, 10}, {0.6f, 0.6f, 0.5f}, 100, 0.2f};
    for (Sphere *sphere = spheres + 1; sphere < spheres + SPHERES; sphere++) {
        sphere->centre.x = between(&random, -6, 6);
        sphere->centre.y = between(&random, -2, 5);
        sphere->centre.z = between(&random, 8, 16);
        sphere->radius = between(&random, 0.6f, 1.6f);
        sphere->shine = between(&random, 0, 0.8f);
        sphere->colour = (Vector){sphere->shine, 1 - sphere->shine, sphere->radius / 2};
    }
}

static const Sphere *nearest_hit(Vector origin, Vector direction, float *distance)
{
    const Sphere *nearest = NULL;
    *distance = INFINITY;
    for (const Sphere *sphere = spheres; sphere < spheres + SPHERES; sphere++) {
        Vector offset = add_scaled(sphere->centre, origin, -1);
        float along = dot(offset, direction);
        float inside = along * along - dot(offset, offset) + sphere->radius * sphere->radius;
        if (inside < 0)
            continue;
        float entry = along - sqrtf(inside);
        if (entry > 0.01f && entry < *distance) {
            *distance = entry;
            nearest = sphere;
        }
    }
    return nearest;
}

static Vector trace(Vector origin, Vector direction)
{
    Vector colour = {0, 0, 0};
    float strength = 1;
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        float distance;
        const Sphere *sphere = nearest_hit(origin, direction, &distance);
        if (!sphere)
            return add_scaled(colour, (Vector){0.4f, 0.6f, fabsf(direction.y)}, strength);
        origin = add_scaled(origin, direction, distance);
        Vector normal = direction_to(sphere->centre, origin);
        Vector to_lamp = direction_to(origin, lamp);
        float light = dot(normal, to_lamp);
        if (light < 0 || nearest_hit(origin, to_lamp, &distance))
            light = 0;
        colour = add_scaled(colour, sphere->colour, (0.1f + light) * strength);
        strength *= sphere->shine;
        direction = add_scaled(direction, normal, -2 * dot(direction, normal));
    }
    return colour;
}

static uint32_t to_byte(float level)
{
    return level >= 1 ? 255 : (uint32_t)(sqrtf(level) * 255);
}

uint64_t run_unit(uint32_t seed)
{
    const Vector eye = {0, 0, 0};
    uint32_t left = next_random(&seed) % (IMAGE_SIZE - TILE_SIZE);
    uint32_t top = next_random(&seed) % (IMAGE_SIZE - TILE_SIZE);
    uint64_t checksum = 0;
    for (uint32_t y = top; y < top + TILE_SIZE; y++) {
        for (uint32_t x = left; x < left + TILE_SIZE; x++) {
            Vector pixel = {(float)x / IMAGE_SIZE - 0.5f, 0.5f - (float)y / IMAGE_SIZE, 1};
            Vector colour = trace(eye, direction_to(eye, pixel));
            checksum =
                mix(checksum, to_byte(colour.x) << 16 | to_byte(colour.y) << 8 | to_byte(colour.z));
        }
    }
    return checksum;
}
