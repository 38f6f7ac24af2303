// For each byte of input, calls a method that prints its own arguments as JSON.
#include <stdio.h>
#include <unistd.h>

namespace billing { int quota = 5; }
namespace search { int quota = 6; }
struct Empty {};
struct Base { long id; };
struct Handle { int descriptor; ~Handle() { billing::quota++; } };
enum class Colour : unsigned char { red = 200 };

struct Account : Base {
    static int opened;
    int balance;
    __attribute__((noinline)) void pay(Empty, const int &amount, Handle handle, Account &to, Colour colour);
};
int Account::opened = 3;

void Account::pay(Empty, const int &amount, Handle handle, Account &to, Colour colour)
{
    printf("{\"this->balance\": %d, \"this->id\": %ld, \"amount\": %d, \"handle.descriptor\": %d, "
           "\"to.balance\": %d, \"colour\": %d, \"billing::quota\": %d, \"search::quota\": %d, "
           "\"opened\": %d}\n", balance, id, amount, handle.descriptor, to.balance, (int)colour,
           billing::quota, search::quota++, opened++);
}

int main()
{
    for (char n; puts("ready"), fflush(stdout), read(0, &n, 1) == 1;) {
        Account from, to;
        from.id = n + 1, from.balance = n + 2, to.balance = -n;
        from.pay({}, 3 * n, Handle{n + 4}, to, Colour::red);
    }
}
