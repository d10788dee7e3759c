/* The body of data.c, for counts of type COUNT and displacements of type OFFSET. */

/* One more level, so that the name is expanded before it is pasted. */
#define CALL(name, ...) WRAP(name, __VA_ARGS__)
#define CALL_AROUND(name, ...) WRAP_AROUND(name, __VA_ARGS__)

/* The three forms of an operation. `record` follows the numbers that say which it is. */
#define WITH_REQUEST(name, parameters, arguments, ...) \
    CALL(SIZED(name), (LIST parameters, MPI_Request *request), (LIST arguments, request), __VA_ARGS__)

/* Point to point: the communicator, the mode, how many sends there are, the sends, and the receives. */

#define ENVELOPE COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define PACKED(peer) (peer == MPI_PROC_NULL ? 0 : packing(count, type))
#define SENT(how, mode, unpack) \
    packs(PACKED(peer), unpack, 0); \
    RECORD(MESSAGES, how, COMM(comm), mode, 1, PEER(peer), tag, bytes(count, type))
#define SEND(name, posted, mode) \
    CALL(SIZED(name), (const void *data, ENVELOPE), (data, count, type, peer, tag, comm), SENT(BLOCKING, mode, 0)) \
    WITH_REQUEST(posted, (const void *data, ENVELOPE), (data, count, type, peer, tag, comm), \
                 SENT(POSTED(*request), mode, 0)) \
    WITH_REQUEST(name##_init, (const void *data, ENVELOPE), (data, count, type, peer, tag, comm), \
                 SENT(PERSISTENT(*request), mode, 0))
SEND(Send, Isend, STANDARD)
SEND(Rsend, Irsend, STANDARD)
SEND(Ssend, Issend, SYNCHRONOUS)
SEND(Bsend, Ibsend, BUFFERED)

#define FROM_STATUS(peer) (peer) == MPI_PROC_NULL ? -2 : status->MPI_SOURCE, TAG(status->MPI_TAG)
#define WILL_UNPACK \
    int64_t unpack = packing(count, type); \
    if (unpack) packs(0, unpack, bytes(count, type))
#define RECEIVES(how) WILL_UNPACK; RECORD(MESSAGES, how, COMM(comm), STANDARD, 0, PEER(peer), TAG(tag))
CALL_AROUND(SIZED(Recv), (void *data, ENVELOPE, MPI_Status *status), (data, count, type, peer, tag, comm, status),
            NEED_STATUS, returned(),
            packs(0, unpacked(count, type, status), 0); RECORD(MESSAGES, BLOCKING, COMM(comm), STANDARD, 0, FROM_STATUS(peer)))
WITH_REQUEST(Irecv, (void *data, ENVELOPE), (data, count, type, peer, tag, comm), RECEIVES(POSTED(*request)))
WITH_REQUEST(Recv_init, (void *data, ENVELOPE), (data, count, type, peer, tag, comm), RECEIVES(PERSISTENT(*request)))

/* The probe has posted the receive, with the message for its request. */
CALL_AROUND(SIZED(Mrecv), (void *data, COUNT count, MPI_Datatype type, MPI_Message *message, MPI_Status *status),
            (data, count, type, message, status), int64_t id = ID(*message); NEED_STATUS, returned(),
            packs(0, unpacked(count, type, status), 0); RECORD(RENAME, id, id); RECORD(COMPLETE, id, -1, -1, 0))
CALL_AROUND(SIZED(Imrecv), (void *data, COUNT count, MPI_Datatype type, MPI_Message *message, MPI_Request *request),
            (data, count, type, message, request), int64_t id = ID(*message), returned(),
            WILL_UNPACK; RECORD(RENAME, id, ID(*request)))

#define EXCHANGE(name, posted, parameters, arguments, in_count, in_type) \
    CALL_AROUND(SIZED(name), (LIST parameters, int from, int from_tag, MPI_Comm comm, MPI_Status *status), \
                (LIST arguments, from, from_tag, comm, status), NEED_STATUS, returned(), \
                SENT(BLOCKING, STANDARD, unpacked(in_count, in_type, status)); NUMBERS(FROM_STATUS(from))) \
    WITH_REQUEST(posted, (LIST parameters, int from, int from_tag, MPI_Comm comm), (LIST arguments, from, from_tag, comm), \
                 SENT(POSTED(*request), STANDARD, from == MPI_PROC_NULL ? 0 : packing(in_count, in_type)); \
                 NUMBERS(PEER(from), TAG(from_tag)))
EXCHANGE(Sendrecv, Isendrecv,
         (const void *data, COUNT count, MPI_Datatype type, int peer, int tag, void *in, COUNT in_count,
          MPI_Datatype in_type),
         (data, count, type, peer, tag, in, in_count, in_type), in_count, in_type)
EXCHANGE(Sendrecv_replace, Isendrecv_replace, (void *data, COUNT count, MPI_Datatype type, int peer, int tag),
         (data, count, type, peer, tag), count, type)

/* Collectives: the communicator, the kind, the root, and the sizes from the side that MPI_IN_PLACE leaves meaningful. */

/* `before` adds up the times to pack and to unpack. */
#define JOINED(kind, how, before, rest) \
    int64_t pack = 0, unpack = 0; \
    before; \
    packs(pack, unpack, 0); \
    RECORD(kind, how, COMM(comm)); \
    rest
#define FORMS(name, posted, kind, parameters, arguments, before, rest) \
    CALL(SIZED(name), (LIST parameters, MPI_Comm comm), (LIST arguments, comm), JOINED(kind, BLOCKING, before, rest)) \
    WITH_REQUEST(posted, (LIST parameters, MPI_Comm comm), (LIST arguments, comm), \
                 JOINED(kind, POSTED(*request), before, rest)) \
    PERSISTENT_FORM(name##_init, (LIST parameters, MPI_Comm comm, MPI_Info info, MPI_Request *request), \
                    (LIST arguments, comm, info, request), JOINED(kind, PERSISTENT(*request), before, rest))
/* `size` is that for member i. On an inter-communicator the root is -1 at the root, and -2 beside it. */
#define JOINT(name, posted, parameters, arguments, kind, root, share, size, work) \
    FORMS(name, posted, COLLECTIVE, parameters, arguments, \
          int across = is_inter(comm); int n = peers(comm); int idle = across && root == MPI_PROC_NULL; \
          if (!idle) { work; }, \
          NUMBERS(kind, !across ? root : root == MPI_ROOT ? -1 : PEER(root), share); \
          for (int i = 0; i < ((share) == EACH ? n : 1); i++) number(idle ? 0 : (size)))
#define PACK(count, type) pack += packing(count, type)
#define UNPACK(count, type) unpack += packing(count, type)
#define FOR_ALL(work) for (int i = 0; i < n; i++) work

#define IN_PLACE (out == MPI_IN_PLACE)
#define IS_ROOT (across ? root == MPI_ROOT : rank_in(comm) == root)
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
      BROADCAST, root, SAME, bytes(count, type), if (IS_ROOT) PACK(count, type); else UNPACK(count, type))
#define COMBINES PACK(count, type); UNPACK(count, type)
JOINT(Reduce, Ireduce, (VECTOR, int root), (VECTOR_ARGUMENTS, root), REDUCE, root, SAME, bytes(count, type),
      if (IS_ROOT) UNPACK(count, type); else PACK(count, type))
JOINT(Allreduce, Iallreduce, (VECTOR), (VECTOR_ARGUMENTS), ALLREDUCE, 0, SAME, bytes(count, type), COMBINES)
JOINT(Scan, Iscan, (VECTOR), (VECTOR_ARGUMENTS), SCAN, 0, SAME, bytes(count, type), COMBINES)
JOINT(Exscan, Iexscan, (VECTOR), (VECTOR_ARGUMENTS), SCAN, 0, SAME, bytes(count, type), COMBINES)
JOINT(Reduce_scatter_block, Ireduce_scatter_block, (VECTOR), (VECTOR_ARGUMENTS),
      REDUCE_SCATTER, 0, across ? OWN : SAME, bytes(count, type), PACK(n * (MPI_Count)count, type); UNPACK(count, type))
JOINT(Reduce_scatter, Ireduce_scatter, (const void *out, void *in, const COUNT counts[], MPI_Datatype type, MPI_Op op),
      (out, in, counts, type, op), REDUCE_SCATTER, 0, OWN, bytes(counts[rank_in(comm)], type),
      if (!across) FOR_ALL(PACK(counts[i], type)); UNPACK(counts[rank_in(comm)], type))
JOINT(Gather, Igather, (OUT, IN, int root), (BLOCKS, root),
      GATHER, root, SAME, IS_ROOT ? bytes(in_count, in_type) : bytes(count, type),
      if (IS_ROOT) UNPACK(n * (MPI_Count)in_count, in_type); else PACK(count, type))
JOINT(Gatherv, Igatherv, (OUT, IN_V, int root), (BLOCKS_IN_V, root),
      GATHER, root, OWN, !IS_ROOT ? bytes(count, type) : across ? 0 : bytes(in_counts[root], in_type),
      if (IS_ROOT) FOR_ALL(UNPACK(in_counts[i], in_type)); else PACK(count, type))
JOINT(Scatter, Iscatter, (OUT, IN, int root), (BLOCKS, root),
      SCATTER, root, SAME, IS_ROOT ? bytes(count, type) : bytes(in_count, in_type),
      if (IS_ROOT) PACK(n * (MPI_Count)count, type); else UNPACK(in_count, in_type))
JOINT(Scatterv, Iscatterv, (OUT_V, IN, int root), (out, counts, offsets, type, in, in_count, in_type, root),
      SCATTER, root, OWN, !IS_ROOT ? bytes(in_count, in_type) : across ? 0 : bytes(counts[root], type),
      if (IS_ROOT) FOR_ALL(PACK(counts[i], type)); else UNPACK(in_count, in_type))
JOINT(Allgather, Iallgather, (OUT, IN), (BLOCKS),
      ALLGATHER, 0, across ? OWN : SAME, across ? bytes(count, type) : bytes(in_count, in_type),
      if (!IN_PLACE) PACK(count, type); UNPACK(n * (MPI_Count)in_count, in_type))
JOINT(Allgatherv, Iallgatherv, (OUT, IN_V), (BLOCKS_IN_V),
      ALLGATHER, 0, OWN, across ? bytes(count, type) : bytes(in_counts[rank_in(comm)], in_type),
      if (!IN_PLACE) PACK(count, type); FOR_ALL(UNPACK(in_counts[i], in_type)))
JOINT(Alltoall, Ialltoall, (OUT, IN), (BLOCKS),
      ALLTOALL, 0, across ? EACH : SAME, across ? bytes(count, type) : bytes(in_count, in_type),
      PACK(n * (MPI_Count)(IN_PLACE ? in_count : count), IN_PLACE ? in_type : type); UNPACK(n * (MPI_Count)in_count, in_type))
JOINT(Alltoallv, Ialltoallv, (OUT_V, IN_V), (BLOCKS_V),
      ALLTOALL, 0, EACH, IN_PLACE ? bytes(in_counts[i], in_type) : bytes(counts[i], type),
      FOR_ALL(PACK((IN_PLACE ? in_counts : counts)[i], IN_PLACE ? in_type : type)); FOR_ALL(UNPACK(in_counts[i], in_type)))
JOINT(Alltoallw, Ialltoallw, (OUT_W(OFFSET), IN_W(OFFSET)), (BLOCKS_W),
      ALLTOALL, 0, EACH, IN_PLACE ? bytes(in_counts[i], in_types[i]) : bytes(counts[i], types[i]),
      FOR_ALL(PACK((IN_PLACE ? in_counts : counts)[i], (IN_PLACE ? in_types : types)[i]));
      FOR_ALL(UNPACK(in_counts[i], in_types[i])))

/* Neighbourhood collectives are written as messages. The counts and types are those for neighbour i. */
#define NEIGHBOUR(name, parameters, arguments, count, type, in_count, in_type) \
    FORMS(Neighbor_##name, Ineighbor_##name, NEIGHBOURS, parameters, arguments, \
          struct neighbours all = neighbours(comm); \
          for (int i = 0; i < all.destinations; i++) if (all.ranks[all.sources + i] != MPI_PROC_NULL) PACK(count, type); \
          for (int i = 0; i < all.sources; i++) if (all.ranks[i] != MPI_PROC_NULL) UNPACK(in_count, in_type), \
          NUMBERS(STANDARD, all.destinations); \
          for (int i = 0; i < all.destinations; i++) { \
              int to = PEER(all.ranks[all.sources + i]); \
              NUMBERS(to, 0, to < 0 ? 0 : bytes(count, type)); \
          } \
          for (int i = 0; i < all.sources; i++) NUMBERS(PEER(all.ranks[i]), 0); \
          free(all.ranks))
NEIGHBOUR(allgather, (OUT, IN), (BLOCKS), count, type, in_count, in_type)
NEIGHBOUR(allgatherv, (OUT, IN_V), (BLOCKS_IN_V), count, type, in_counts[i], in_type)
NEIGHBOUR(alltoall, (OUT, IN), (BLOCKS), count, type, in_count, in_type)
NEIGHBOUR(alltoallv, (OUT_V, IN_V), (BLOCKS_V), counts[i], type, in_counts[i], in_type)
NEIGHBOUR(alltoallw, (OUT_W(MPI_Aint), IN_W(MPI_Aint)), (BLOCKS_W), counts[i], types[i], in_counts[i], in_types[i])

/* One-sided operations. `work` is the time to pack and unpack at the origin, and the rest fills in the operation. */

#define TARGET int target, MPI_Aint at, COUNT far_count, MPI_Datatype far_type
#define TARGET_ARGUMENTS target, at, far_count, far_type
#define ONE_SIDED(name, posted, parameters, arguments, access, work, ...) \
    CALL_AROUND(SIZED(name), (LIST parameters, MPI_Win win), (LIST arguments, win), ISSUED, returned(), \
                packs(work, 0, 0); ACCESSED(access, far_count, far_type, __VA_ARGS__)) \
    CALL_AROUND(SIZED(posted), (LIST parameters, MPI_Win win, MPI_Request *request), (LIST arguments, win, request), \
                ISSUED, returned(), packs(work, 0, 0); ACCESSED(access, far_count, far_type, .request = request, __VA_ARGS__))
ONE_SIDED(Put, Rput, (OUT, TARGET), (out, count, type, TARGET_ARGUMENTS), PUT, PACKED(target),
          .effect = SETS, .operand = out, .is_plain = is_plain(count, type, far_count, far_type))
ONE_SIDED(Get, Rget, (IN, TARGET), (in, in_count, in_type, TARGET_ARGUMENTS), GET, packing(in_count, in_type),
          .result = in, .is_plain = is_plain(in_count, in_type, far_count, far_type))
/* An accumulate brings nothing back, so it travels as a put does. */
ONE_SIDED(Accumulate, Raccumulate, (OUT, TARGET, MPI_Op op), (out, count, type, TARGET_ARGUMENTS, op), PUT, PACKED(target),
          .effect = effect_of(op, type), .operand = out, .is_plain = is_plain(count, type, far_count, far_type))
ONE_SIDED(Get_accumulate, Rget_accumulate, (OUT, IN, TARGET, MPI_Op op), (BLOCKS, TARGET_ARGUMENTS, op),
          op == MPI_NO_OP ? GET : ATOMIC, packing(in_count, in_type) + (op == MPI_NO_OP ? 0 : PACKED(target)),
          .effect = effect_of(op, in_type), .operand = out, .result = in,
          .is_plain = is_plain(in_count, in_type, far_count, far_type) &&
                      (op == MPI_NO_OP || is_plain(count, type, far_count, far_type)))
