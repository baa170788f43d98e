#include "report/short_names.h"
#include "unit.h"

TEST(skeletons)
{
    static const char *const cases[][2] = {
        {"std::vector<int, std::allocator<int> >::push_back(int const&)", "std::vector::push_back"},
        {"void at::native::(anonymous namespace)::add<float>(at::Tensor const&) const &",
         "at::native::add"},
        {"std::ostream& std::operator<< <std::char_traits<char> >(std::ostream&, char const*)",
         "std::operator<<"},
        {"ns::Set<ns::Less<&ns::operator< > >::operator->() const", "ns::Set::operator->"},
        {"operator new[](unsigned long, std::align_val_t)", "operator new[]"},
        {"ns::Flag<int>::operator bool() const", "ns::Flag::operator bool"},
        {"ns::run(int) const::{lambda(char**, long)#2}::operator()(char**, long) const",
         "ns::run::{lambda#2}"},
        {"ns::name[abi:cxx11](int) [clone .constprop.0]", "ns::name"},
        {"<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop", "Vec::drop"},
        {"<&mut serde_json::de::Deserializer<R> as serde::Deserializer>::any::{{closure}}",
         "Deserializer::any::{{closure}}"},
        {"core::ptr::drop_in_place::<alloc::boxed::Box<dyn Fn() -> u8>>",
         "core::ptr::drop_in_place"},
        {"a_very_long_namespace::another_long_namespace::and_one_more::Widget::draw()",
         "another_long_namespace::and_one_more::Widget::draw"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *skeleton = name_skeleton(cases[i][0]);
        assert_string_equal(skeleton, cases[i][1]);
    }
}

TEST(names_stay_apart)
{
    static const char *const cases[][2] = {
        {"void c10::function_ref<void (long)>::call<at::Loop<at::add_kernel(int)> >(long)",
         "c10::function_ref::call [add_kernel]"},
        {"void c10::function_ref<void (long)>::call<at::Loop<at::mul_kernel(int)> >(long)",
         "c10::function_ref::call [mul_kernel]"},
        {"some_namespace::convert<long, short>(long, short)", "some_namespace::convert (1 of 2)"},
        {"some_namespace::convert<short, long>(short, long)", "some_namespace::convert (2 of 2)"},
        {"ns::small(int)", "ns::small(int)"},
    };
    struct short_names names = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        short_names_add(&names, cases[i][0]);
    short_names_settle(&names);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(short_names_find(&names, cases[i][0]), cases[i][1]);
    short_names_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(skeletons),
                                       cmocka_unit_test(names_stay_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
