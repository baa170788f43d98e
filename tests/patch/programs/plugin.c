__attribute__((noinline)) static long inside_plugin(const volatile long *value)
{
    return *value * 1000003;
}

long plugin_entry(long value);
long plugin_entry(long value)
{
    return inside_plugin(&value) + 1;
}
