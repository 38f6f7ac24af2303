/*
 * A validator of records in ordinary C++, where an error is an exception. About half of the records
 * are bad. Each throw passes several frames with strings and vectors to destroy, and some are
 * caught half way and thrown again with more context.
 */
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

extern "C" {
#include "rounds.h"
}

namespace
{

constexpr int RECORDS_PER_UNIT = 40;
constexpr int MOST_DEPTH = 4;

struct syntax_error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct node {
    char sign = 0; /* none for a number */
    int value = 0;
    std::vector<std::unique_ptr<node>> children;
};

std::map<std::string, int> variables;

class parser
{
  public:
    explicit parser(const std::string &text) : text(text)
    {
    }

    std::unique_ptr<node> expression()
    {
        if (text.at(at) != '(')
            return atom();
        auto made = std::make_unique<node>();
        made->sign = text.at(at + 1);
        if (made->sign != '+' && made->sign != '/')
            throw syntax_error("no such operator");
        for (at += 2; text.at(at++) == ' ';)
            made->children.push_back(expression());
        return made;
    }

  private:
    std::unique_ptr<node> atom()
    {
        std::string word = text.substr(at, text.find_first_of(" )", at) - at);
        at += word.size();
        auto made = std::make_unique<node>();
        try {
            made->value = word[0] == '$' ? variables.at(word) : std::stoi(word);
        } catch (const std::out_of_range &) {
            throw syntax_error("unknown variable " + word);
        }
        return made;
    }

    const std::string &text;
    size_t at = 0;
};

int evaluate(const node &tree)
{
    std::vector<int> values;
    for (const auto &child : tree.children)
        values.push_back(evaluate(*child));
    if (tree.sign != '/')
        return tree.sign ? values[0] + values[1] : tree.value;
    if (!values[1])
        throw std::domain_error("division by zero");
    return values[0] / values[1];
}

std::string random_record(uint32_t *random, int depth)
{
    uint32_t choice = next_random(random) % 100;
    if (depth < MOST_DEPTH && (depth < 2 || choice < 40)) {
        std::string text = choice == 0 ? "(? " : choice % 8 ? "(+ " : "(/ ";
        text += random_record(random, depth + 1) + " ";
        return text + random_record(random, depth + 1) + ")";
    }
    choice = next_random(random) % 100;
    return choice < 3    ? "oops"
           : choice < 6  ? "$none"
           : choice < 30 ? "$x"
                         : std::to_string(choice % 9);
}

std::vector<std::string> records;

} // namespace

void prepare(void)
{
    variables["$x"] = 7;
    uint32_t random = 1;
    while (records.size() < 1000)
        records.push_back(random_record(&random, 0));
}

uint64_t run_unit(uint32_t seed)
{
    uint64_t checksum = 0;
    for (int i = 0; i < RECORDS_PER_UNIT; i++) {
        try {
            const std::string &record = records[next_random(&seed) % records.size()];
            checksum = mix(checksum, evaluate(*parser(record).expression()));
        } catch (const syntax_error &error) {
            checksum = mix(checksum, std::string(error.what()).size());
        } catch (const std::logic_error &) {
            checksum = mix(checksum, 1);
        }
    }
    return checksum;
}
