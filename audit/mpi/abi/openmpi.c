/* The ABI of Open MPI 4 and 5, which Spectrum MPI and HPC-X share. A handle is a pointer, and the
 * predefined ones are the addresses of the library's variables. */
#include "audit/mpi/abi/abi.h"

#include "finding/site/loader.h"

static bool is_predefined(uintptr_t handle)
{
    haft_loaded module;
    return haft_loader_find((void *)handle, &module);
}

static void find_addresses(audit_abi_description *abi, uintptr_t (*find)(const char *variable))
{
    abi->errors_go_to_world = (const bool *)find("ompi_mpi_compat_mpi3");
    abi->COMM_WORLD = find("ompi_mpi_comm_world");
    abi->COMM_SELF = find("ompi_mpi_comm_self");
    abi->COMM_NULL = find("ompi_mpi_comm_null");
    abi->DATATYPE_NULL = find("ompi_mpi_datatype_null");
    abi->INFO_NULL = find("ompi_mpi_info_null");
    abi->OP_NULL = find("ompi_mpi_op_null");
    abi->NO_OP = find("ompi_mpi_op_no_op");
    abi->ERRHANDLER_NULL = find("ompi_mpi_errhandler_null");
    abi->ERRORS_ARE_FATAL = find("ompi_mpi_errors_are_fatal");
    abi->ERRORS_RETURN = find("ompi_mpi_errors_return");
    abi->WIN_NULL = find("ompi_mpi_win_null");
    abi->FILE_NULL = find("ompi_mpi_file_null");
    abi->SESSION_NULL = find("ompi_mpi_instance_null");
    abi->REQUEST_NULL = find("ompi_request_null");
    abi->MESSAGE_NULL = find("ompi_message_null");
    abi->MESSAGE_NO_PROC = find("ompi_message_no_proc");
    abi->GROUP_NULL = find("ompi_mpi_group_null");
    abi->GROUP_EMPTY = find("ompi_mpi_group_empty");
}

const audit_abi_description audit_abi_openmpi = {
    .name = "openmpi",
    .mark = "ompi_mpi_comm_world",
    .is_predefined = is_predefined,
    .find_addresses = find_addresses,

    .IN_PLACE = 1,
    .BUFFER_AUTOMATIC = AUDIT_ABSENT,
    .KEYVAL_INVALID = -1,
    .PROC_NULL = -2,
    .ROOT = -4,
    .UNDEFINED = -32766,
    .THREAD_SINGLE = 0,
    .THREAD_MULTIPLE = 3,
    .CART = 1,
    .GRAPH = 2,
    .DIST_GRAPH = 3,
    .ORDER_C = 0,
    .DISTRIBUTE_BLOCK = 0,
    .DISTRIBUTE_CYCLIC = 1,
    .DISTRIBUTE_NONE = 2,
    .DISTRIBUTE_DFLT_DARG = -1,
    .COMBINER_NAMED = 0,
    .COMBINER_DUP = 1,
    .COMBINER_CONTIGUOUS = 2,
    .COMBINER_VECTOR = 3,
    .COMBINER_HVECTOR = 5,
    .COMBINER_INDEXED = 6,
    .COMBINER_HINDEXED = 8,
    .COMBINER_INDEXED_BLOCK = 9,
    .COMBINER_HINDEXED_BLOCK = 18,
    .COMBINER_STRUCT = 11,
    .COMBINER_SUBARRAY = 12,
    .COMBINER_DARRAY = 13,
    .COMBINER_RESIZED = 17,
    .COMBINER_F90_REAL = 14,
    .COMBINER_F90_COMPLEX = 15,
    .COMBINER_F90_INTEGER = 16,
    .COMBINER_VALUE_INDEX = AUDIT_ABSENT,
    .ERR_ARG = 13,
    .ERR_BASE = 24,
    .ERR_BUFFER = 1,
    .ERR_COMM = 5,
    .ERR_FILE = 30,
    .ERR_GROUP = 9,
    .ERR_INFO = 34,
    .ERR_INTERN = 17,
    .ERR_IO = 35,
    .ERR_KEYVAL = 36,
    .ERR_NO_MEM = 39,
    .ERR_OP = 10,
    .ERR_OTHER = 16,
    .ERR_REQUEST = 7,
    .ERR_SESSION = 78,
    .ERR_TRUNCATE = 15,
    .ERR_TYPE = 3,
    .ERR_UNKNOWN = 14,
    .ERR_WIN = 53,
    .T_ERR_INVALID_HANDLE = 59,
    .T_ERR_INVALID_SESSION = 62,
    .T_ERR_MEMORY = 54,
    .T_ERR_OUT_OF_HANDLES = 60,
    .T_ERR_OUT_OF_SESSIONS = 61,
};
