/* ROCm's entry points, empty. */
int rocprofiler_register_attach(const char *environment, const char *path)
{
    return !environment || !path;
}

int rocprofiler_register_detach(void)
{
    return 0;
}
