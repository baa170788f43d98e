// Jobs in C++ with a planted fault. argv[1] chooses one.
#include <chrono>
#include <cstdio>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <sys/prctl.h>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

struct Cache {
    std::mutex mutex;
    std::map<long, std::string> entries;
    volatile long hash = 0;

    [[gnu::noinline]] void rehash()
    {
        for (long i = 0; i < 2000000; i++)
            hash = hash * 31 + i;
    }

    [[gnu::noinline]] void remember(long key)
    {
        entries[key].assign(20000, 'x');
        hash = key;
    }
};

[[gnu::noinline]] static int await_result(std::promise<int> &promise)
{
    return promise.get_future().get() + 1;
}

int main(int argc, char **argv)
{
    const std::string job = argv[argc - 1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    dprintf(1, "done\n");
    Cache cache;
    std::promise<int> promise;
    if (job == "promise")
        return await_result(promise) + 1;
    for (long key = 0; job == "leak"; std::this_thread::sleep_for(2ms))
        cache.remember(key++);
    std::vector<std::thread> threads(4);
    for (auto &thread : threads)
        thread = std::thread([&] {
            for (;; std::this_thread::sleep_for(100us)) {
                const std::lock_guard<std::mutex> guard(cache.mutex);
                cache.rehash();
            }
        });
    threads[0].join();
}
