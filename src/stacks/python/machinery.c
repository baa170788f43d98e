#include "stacks/python/machinery.h"

#include "base/util.h"

#include <fnmatch.h>

/* They are narrow, because the file may also hold a program that embeds the interpreter. */
static const char *const patterns[] = {
    /* Running bytecode. */
    "PyEval_Eval*", "PyEval_Call*", "_PyEval_Eval*", "_PyEval_Vector*", "_PyEval_Frame*",
    "_PyEvalFrame*", "_PyFrame_*", "_TAIL_CALL_*", "_PyJIT_Entry*", "_PyTier2Interpreter*",
    "_PyThreadState_P*Frame*", "initialize_locals*", "clear_thread_frame*", "clear_gen_frame*",
    "frame_dealloc*", "function_code_fastcall*", "py_trampoline_evaluator*",
    /* Calls. */
    "PyObject_Call", "PyObject_Call[FMNO.]*", "PyIter_Next*", "_PyObject_Call",
    "_PyObject_Call[FMNO._]*", "_PyObject_FastCall*", "_PyObject_MakeTpCall*", "*Py*[vV]ectorcall*",
    "*Py*VectorCall*", "*PyCFunction_*Call*", "_Py_*Call*_StackRef*", "_PyCall*_StackRef*",
    "_Py_CheckFunctionResult*", "cfunction_call*", "cfunction_vectorcall*", "method_vectorcall*",
    "method_call", "vectorcall_method*", "vectorcall_maybe*", "vectorcall_unbound*",
    "call_function", "call_function.*", "do_call_core*", "object_vacall*", "trace_call_function*",
    "call_method", "call_unbound*", "call_attribute*", "partial_call*", "partial_vectorcall*",
    "type_call", "type_call.*", "slot_tp_*", "slot_[nsma][bqpm]_*", "_Py_slot_tp_*",
    "wrapperdescr_call*", "wrapper_call", "wrap_call", "wrap_init", "property_descr_[gs]et*",
    "context_run*",
    /* Generators and coroutines. */
    "gen_send*", "_PyGen_Send*", "PyGen_am_send*", "PyIter_Send*", "gen_iternext*", "gen_throw*",
    "_gen_throw*", "async_gen_asend_*", "task_step*", "task_wakeup*", "TaskStepMethWrapper_call*",
    /* Starting a script or a thread. */
    "Py_BytesMain*", "Py_Main", "Py_RunMain*", "pymain_*", "PyRun_*", "_PyRun_*", "pyrun_*",
    "run_mod", "run_mod.*", "run_eval_code_obj*", "builtin_exec*", "builtin_eval*", "t_bootstrap*",
    "thread_run", "pythread_wrapper*"};

bool python_is_machinery(const char *symbol)
{
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], symbol, 0) == 0)
            return true;
    return false;
}
