/* plugin_host MODULE PLUGIN...: loads all, calls each `run`, and prints its threads' names. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *plugins[argc];
    for (int i = 2; i < argc; i++)
        if (!(plugins[i] = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL)))
            return fprintf(stderr, "%s\n", dlerror());
    for (int i = 2; i < argc; i++) {
        int (*run)(int, char **) = (int (*)(int, char **))dlsym(plugins[i], "run");
        if (run(3, (char *[]){argv[0], argv[1], "_start", NULL}) != 0)
            return 1;
    }
    return system("cat /proc/$PPID/task/*/comm"); // NOLINT(cert-env33-c)
}
