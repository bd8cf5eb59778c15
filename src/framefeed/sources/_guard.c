/* Calls a function on behalf of FFmpeg and keeps whatever it raises.
 *
 * PyAV discards a KeyboardInterrupt raised in an I/O callback, and FFmpeg takes the failed read
 * for the end of the file. Python code cannot prevent that: a signal handler may run before the
 * callback's first `try`. */
#include <Python.h>

static PyObject *call(PyObject *module, PyObject *args) {
    Py_ssize_t count = PyTuple_Size(args);
    if (count < 3 || !PyList_Check(PyTuple_GetItem(args, 0))) {
        PyErr_SetString(PyExc_TypeError, "expected (failures, fallback, function, *arguments)");
        return NULL;
    }
    PyObject *failures = PyTuple_GetItem(args, 0), *fallback = PyTuple_GetItem(args, 1);
    if (PyList_Size(failures) > 0) return Py_NewRef(fallback);
    PyObject *arguments = PyTuple_GetSlice(args, 3, count);
    if (!arguments) return NULL;
    PyObject *result = PyObject_CallObject(PyTuple_GetItem(args, 2), arguments);
    Py_DECREF(arguments);
    if (result) return result;

    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    int failed = PyList_Append(failures, error);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return failed ? NULL : Py_NewRef(fallback);
}

static PyMethodDef methods[] = {
    {"call", call, METH_VARARGS, "Return function(*arguments), or the fallback once it has raised."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_guard", NULL, 0, methods};

PyMODINIT_FUNC PyInit__guard(void) { return PyModuleDef_Init(&definition); }
