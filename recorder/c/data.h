/* The body of data.c, for counts of type COUNT and displacements of type OFFSET. */

/* One more level, so that the name is expanded before it is pasted. */
#define CALL(name, ...) WRAP(name, __VA_ARGS__)
#define CALL_AROUND(name, ...) WRAP_AROUND(name, __VA_ARGS__)

/* The three forms of an operation. `record` follows the numbers that say which it is. */
#define WITH_REQUEST(name, parameters, arguments, ...) \
    CALL(SIZED(name), (LIST parameters, MPI_Request *request), (LIST arguments, request), __VA_ARGS__)

/* Point to point: the communicator, the mode, how many sends there are, the sends, and the receives. */

#define ENVELOPE COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define SENT(how, mode) RECORD(MESSAGES, how, COMM(comm), mode, 1, PEER(peer), tag, bytes(count, type))
#define SEND(name, posted, mode) \
    CALL(SIZED(name), (const void *data, ENVELOPE), (data, count, type, peer, tag, comm), SENT(BLOCKING, mode)) \
    WITH_REQUEST(posted, (const void *data, ENVELOPE), (data, count, type, peer, tag, comm), \
                 SENT(POSTED(*request), mode)) \
    WITH_REQUEST(name##_init, (const void *data, ENVELOPE), (data, count, type, peer, tag, comm), \
                 SENT(PERSISTENT(*request), mode))
SEND(Send, Isend, STANDARD)
SEND(Rsend, Irsend, STANDARD)
SEND(Ssend, Issend, SYNCHRONOUS)
SEND(Bsend, Ibsend, BUFFERED)

#define FROM_STATUS(peer) (peer) == MPI_PROC_NULL ? -2 : status->MPI_SOURCE, TAG(status->MPI_TAG)
CALL_AROUND(SIZED(Recv), (void *data, ENVELOPE, MPI_Status *status), (data, count, type, peer, tag, comm, status),
            NEED_STATUS, returned(), RECORD(MESSAGES, BLOCKING, COMM(comm), STANDARD, 0, FROM_STATUS(peer)))
WITH_REQUEST(Irecv, (void *data, ENVELOPE), (data, count, type, peer, tag, comm),
             RECORD(MESSAGES, POSTED(*request), COMM(comm), STANDARD, 0, PEER(peer), TAG(tag)))
WITH_REQUEST(Recv_init, (void *data, ENVELOPE), (data, count, type, peer, tag, comm),
             RECORD(MESSAGES, PERSISTENT(*request), COMM(comm), STANDARD, 0, PEER(peer), TAG(tag)))

/* The probe has posted the receive, with the message for its request. */
CALL_AROUND(SIZED(Mrecv), (void *data, COUNT count, MPI_Datatype type, MPI_Message *message, MPI_Status *status),
            (data, count, type, message, status), int64_t id = ID(*message), returned(),
            RECORD(COMPLETE, id, -1, -1, 0))
CALL_AROUND(SIZED(Imrecv), (void *data, COUNT count, MPI_Datatype type, MPI_Message *message, MPI_Request *request),
            (data, count, type, message, request), int64_t id = ID(*message), returned(),
            RECORD(RENAME, id, ID(*request)))

#if MPI_VERSION >= 4
#define SINCE_MPI_4(...) __VA_ARGS__
#else
#define SINCE_MPI_4(...)
#endif

#define EXCHANGE(name, posted, parameters, arguments) \
    CALL_AROUND(SIZED(name), (LIST parameters, int from, int from_tag, MPI_Comm comm, MPI_Status *status), \
                (LIST arguments, from, from_tag, comm, status), NEED_STATUS, returned(), \
                SENT(BLOCKING, STANDARD); NUMBERS(FROM_STATUS(from))) \
    SINCE_MPI_4(WITH_REQUEST(posted, (LIST parameters, int from, int from_tag, MPI_Comm comm), \
                             (LIST arguments, from, from_tag, comm), \
                             SENT(POSTED(*request), STANDARD); NUMBERS(PEER(from), TAG(from_tag))))
EXCHANGE(Sendrecv, Isendrecv,
         (const void *data, COUNT count, MPI_Datatype type, int peer, int tag, void *in, COUNT in_count,
          MPI_Datatype in_type),
         (data, count, type, peer, tag, in, in_count, in_type))
EXCHANGE(Sendrecv_replace, Isendrecv_replace, (void *data, COUNT count, MPI_Datatype type, int peer, int tag),
         (data, count, type, peer, tag))

/* Collectives: the communicator, the kind, the root, and the sizes from the side that MPI_IN_PLACE leaves meaningful. */

#define FORMS(name, posted, kind, parameters, arguments, rest) \
    CALL(SIZED(name), (LIST parameters, MPI_Comm comm), (LIST arguments, comm), \
         RECORD(kind, BLOCKING, COMM(comm)); rest) \
    WITH_REQUEST(posted, (LIST parameters, MPI_Comm comm), (LIST arguments, comm), \
                 RECORD(kind, POSTED(*request), COMM(comm)); rest) \
    SINCE_MPI_4(WITH_REQUEST(name##_init, (LIST parameters, MPI_Comm comm, MPI_Info info), \
                             (LIST arguments, comm, info), RECORD(kind, PERSISTENT(*request), COMM(comm)); rest))
/* `size` is that for member i. */
#define JOINT(name, posted, parameters, arguments, kind, root, share, size) \
    FORMS(name, posted, COLLECTIVE, parameters, arguments, \
          int n = members(comm); \
          int known = n ? share : UNKNOWN; \
          NUMBERS(kind, root, known); \
          for (int i = 0; i < (known == EACH ? n : known != UNKNOWN); i++) number(size))

#define IN_PLACE (out == MPI_IN_PLACE)
#define IS_ROOT (rank_in(comm) == root)
#define VECTOR const void *out, void *in, COUNT count, MPI_Datatype type, MPI_Op op
#define VECTOR_ARGUMENTS out, in, count, type, op
#define OUT const void *out, COUNT count, MPI_Datatype type
#define IN void *in, COUNT in_count, MPI_Datatype in_type
#define OUT_V const void *out, const COUNT counts[], const OFFSET offsets[], MPI_Datatype type
#define IN_V void *in, const COUNT in_counts[], const OFFSET in_offsets[], MPI_Datatype in_type
#define OUT_W(offset) const void *out, const COUNT counts[], const offset offsets[], const MPI_Datatype types[]
#define IN_W(offset) void *in, const COUNT in_counts[], const offset in_offsets[], const MPI_Datatype in_types[]
#define BLOCKS out, count, type, in, in_count, in_type
#define BLOCKS_IN_V out, count, type, in, in_counts, in_offsets, in_type
#define BLOCKS_V out, counts, offsets, type, in, in_counts, in_offsets, in_type
#define BLOCKS_W out, counts, offsets, types, in, in_counts, in_offsets, in_types

JOINT(Bcast, Ibcast, (void *data, COUNT count, MPI_Datatype type, int root), (data, count, type, root),
      BROADCAST, root, SAME, bytes(count, type))
JOINT(Reduce, Ireduce, (VECTOR, int root), (VECTOR_ARGUMENTS, root), REDUCE, root, SAME, bytes(count, type))
JOINT(Allreduce, Iallreduce, (VECTOR), (VECTOR_ARGUMENTS), ALLREDUCE, 0, SAME, bytes(count, type))
JOINT(Scan, Iscan, (VECTOR), (VECTOR_ARGUMENTS), SCAN, 0, SAME, bytes(count, type))
JOINT(Exscan, Iexscan, (VECTOR), (VECTOR_ARGUMENTS), SCAN, 0, SAME, bytes(count, type))
JOINT(Reduce_scatter_block, Ireduce_scatter_block, (VECTOR), (VECTOR_ARGUMENTS),
      REDUCE_SCATTER, 0, SAME, bytes(count, type))
JOINT(Reduce_scatter, Ireduce_scatter, (const void *out, void *in, const COUNT counts[], MPI_Datatype type, MPI_Op op),
      (out, in, counts, type, op), REDUCE_SCATTER, 0, OWN, bytes(counts[rank_in(comm)], type))
JOINT(Gather, Igather, (OUT, IN, int root), (BLOCKS, root),
      GATHER, root, SAME, IS_ROOT ? bytes(in_count, in_type) : bytes(count, type))
JOINT(Gatherv, Igatherv, (OUT, IN_V, int root), (BLOCKS_IN_V, root),
      GATHER, root, OWN, IS_ROOT ? bytes(in_counts[root], in_type) : bytes(count, type))
JOINT(Scatter, Iscatter, (OUT, IN, int root), (BLOCKS, root),
      SCATTER, root, SAME, IS_ROOT ? bytes(count, type) : bytes(in_count, in_type))
JOINT(Scatterv, Iscatterv, (OUT_V, IN, int root), (out, counts, offsets, type, in, in_count, in_type, root),
      SCATTER, root, OWN, IS_ROOT ? bytes(counts[root], type) : bytes(in_count, in_type))
JOINT(Allgather, Iallgather, (OUT, IN), (BLOCKS), ALLGATHER, 0, SAME, bytes(in_count, in_type))
JOINT(Allgatherv, Iallgatherv, (OUT, IN_V), (BLOCKS_IN_V), ALLGATHER, 0, OWN, bytes(in_counts[rank_in(comm)], in_type))
JOINT(Alltoall, Ialltoall, (OUT, IN), (BLOCKS), ALLTOALL, 0, SAME, bytes(in_count, in_type))
JOINT(Alltoallv, Ialltoallv, (OUT_V, IN_V), (BLOCKS_V),
      ALLTOALL, 0, EACH, IN_PLACE ? bytes(in_counts[i], in_type) : bytes(counts[i], type))
JOINT(Alltoallw, Ialltoallw, (OUT_W(OFFSET), IN_W(OFFSET)), (BLOCKS_W),
      ALLTOALL, 0, EACH, IN_PLACE ? bytes(in_counts[i], in_types[i]) : bytes(counts[i], types[i]))

/* Neighbourhood collectives are written as messages. `size` is that for destination i. */
#define NEIGHBOUR(name, parameters, arguments, size) \
    FORMS(Neighbor_##name, Ineighbor_##name, NEIGHBOURS, parameters, arguments, \
          struct neighbours all = neighbours(comm); \
          NUMBERS(STANDARD, all.destinations); \
          for (int i = 0; i < all.destinations; i++) { \
              int to = PEER(all.ranks[all.sources + i]); \
              NUMBERS(to, 0, to < 0 ? 0 : size); \
          } \
          for (int i = 0; i < all.sources; i++) NUMBERS(PEER(all.ranks[i]), 0); \
          free(all.ranks))
NEIGHBOUR(allgather, (OUT, IN), (BLOCKS), bytes(count, type))
NEIGHBOUR(allgatherv, (OUT, IN_V), (BLOCKS_IN_V), bytes(count, type))
NEIGHBOUR(alltoall, (OUT, IN), (BLOCKS), bytes(count, type))
NEIGHBOUR(alltoallv, (OUT_V, IN_V), (BLOCKS_V), bytes(counts[i], type))
NEIGHBOUR(alltoallw, (OUT_W(MPI_Aint), IN_W(MPI_Aint)), (BLOCKS_W), bytes(counts[i], types[i]))

/* One-sided: the window, the access, the target and the size. */

#define ACCESSED(how, access, count, type) RECORD(ACCESS, how, ID(win), access, PEER(target), bytes(count, type))
#define TARGET int target, MPI_Aint at, COUNT far_count, MPI_Datatype far_type
#define TARGET_ARGUMENTS target, at, far_count, far_type
#define ONE_SIDED(name, posted, parameters, arguments, access) \
    CALL(SIZED(name), (LIST parameters, MPI_Win win), (LIST arguments, win), \
         ACCESSED(BLOCKING, access, far_count, far_type)) \
    WITH_REQUEST(posted, (LIST parameters, MPI_Win win), (LIST arguments, win), \
                 ACCESSED(POSTED(*request), access, far_count, far_type))
ONE_SIDED(Put, Rput, (OUT, TARGET), (out, count, type, TARGET_ARGUMENTS), PUT)
ONE_SIDED(Get, Rget, (IN, TARGET), (in, in_count, in_type, TARGET_ARGUMENTS), GET)
/* An accumulate brings nothing back, so it travels as a put does. */
ONE_SIDED(Accumulate, Raccumulate, (OUT, TARGET, MPI_Op op), (out, count, type, TARGET_ARGUMENTS, op), PUT)
ONE_SIDED(Get_accumulate, Rget_accumulate, (OUT, IN, TARGET, MPI_Op op), (BLOCKS, TARGET_ARGUMENTS, op),
          op == MPI_NO_OP ? GET : ATOMIC)
