// usage: use-rocattach PID
#include <rocprofiler-sdk-rocattach/defines.h>
#include <rocprofiler-sdk-rocattach/rocattach.h>
#include <rocprofiler-sdk-rocattach/types.h>

#include <iostream>
#include <string>

int main(int, char **argv)
{
    rocattach_version_triplet_t version{};
    if (rocattach_get_version(nullptr, nullptr, nullptr) ||
        rocattach_get_version_triplet(&version) ||
        version.major * 10000 + version.minor * 100 + version.patch != ROCATTACH_VERSION ||
        rocattach_get_status_name(ROCATTACH_STATUS_LAST) ||
        rocattach_get_status_string(ROCATTACH_STATUS_LAST))
        return 2;
    for (auto step : {rocattach_attach, rocattach_detach, rocattach_detach}) {
        rocattach_status_t status = step(std::stoi(argv[1]));
        std::cout << rocattach_get_status_name(status) << ": "
                  << rocattach_get_status_string(status) << '\n';
    }
}
