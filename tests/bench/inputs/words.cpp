// What clang compiles: a short program that instantiates templates of the standard library.
#include <cstdio>
#include <map>
#include <string>

int main()
{
    std::map<std::string, int> counts;
    for (char word[64]; std::scanf("%63s", word) == 1;)
        counts[word]++;
    for (const auto &[word, count] : counts)
        std::printf("%d %s\n", count, word.c_str());
}
