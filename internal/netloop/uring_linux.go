package netloop

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Values of linux/io_uring.h.
const (
	ringOpSend         = 26
	ringOpReceive      = 27
	ringEnterGetEvents = 1
	ringSingleMmap     = 1 << 0
	ringNativeWorkers  = 1 << 9 // marks Linux 5.12, which honours MSG_DONTWAIT
	ringOffsetEntries  = 0x10000000
)

const ringSize = 256

// ringParams is struct io_uring_params.
type ringParams struct {
	sqEntries, cqEntries uint32
	_                    [3]uint32
	features             uint32
	_                    [4]uint32
	sq                   struct {
		head, tail, mask, _, _, _, array uint32
		_                                [3]uint32
	}
	cq struct {
		head, tail, mask, _, _, entries uint32
		_                               [4]uint32
	}
}

// submission is struct io_uring_sqe.
type submission struct {
	opcode   uint8
	_        [3]uint8
	fd       int32
	_        uint64
	address  uint64
	length   uint32
	flags    uint32
	userData uint64
	_        [3]uint64
}

// completion is struct io_uring_cqe.
type completion struct {
	userData uint64
	result   int32
	_        uint32
}

// A ring sends or receives on many sockets in one system call. No request is
// left in flight: one that would block fails instead, and epoll takes over.
type ring struct {
	fd                     int
	queues, entries        []byte
	sqTail, cqHead, cqTail *atomic.Uint32
	submissions            []submission
	completions            []completion
	results                [ringSize]int32
}

func newRing() (*ring, error) {
	var p ringParams
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, ringSize, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("io_uring_setup", errno)
	}
	r := &ring{fd: int(fd)}
	if err := r.mapQueues(&p); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *ring) mapQueues(p *ringParams) error {
	if p.features&ringSingleMmap == 0 || p.features&ringNativeWorkers == 0 {
		return errors.New("the kernel is older than 5.12")
	}
	size := max(p.sq.array+p.sqEntries*4, p.cq.entries+p.cqEntries*uint32(unsafe.Sizeof(completion{})))
	const access, sharing = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	var err error
	r.queues, err = unix.Mmap(r.fd, 0, int(size), access, sharing)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	r.entries, err = unix.Mmap(r.fd, ringOffsetEntries, int(p.sqEntries)*int(unsafe.Sizeof(submission{})), access, sharing)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	at := func(offset uint32) unsafe.Pointer { return unsafe.Pointer(&r.queues[offset]) }
	r.sqTail = (*atomic.Uint32)(at(p.sq.tail))
	r.cqHead, r.cqTail = (*atomic.Uint32)(at(p.cq.head)), (*atomic.Uint32)(at(p.cq.tail))
	r.submissions = unsafe.Slice((*submission)(unsafe.Pointer(&r.entries[0])), p.sqEntries)
	r.completions = unsafe.Slice((*completion)(at(p.cq.entries)), p.cqEntries)
	order := unsafe.Slice((*uint32)(at(p.sq.array)), p.sqEntries)
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

// transfer sends or receives on the first few of conns, and returns for each the bytes moved or a negated errno.
// The buffers must be on the heap, and held until it returns.
func (r *ring) transfer(opcode uint8, conns []*Conn, buffer func(i int) []byte) []int32 {
	conns = conns[:min(len(conns), ringSize)]
	tail := r.sqTail.Load()
	for i, c := range conns {
		data := buffer(i)
		r.submissions[(tail+uint32(i))%uint32(len(r.submissions))] = submission{
			opcode:   opcode,
			fd:       c.socket.fd,
			address:  uint64(uintptr(unsafe.Pointer(&data[0]))),
			length:   uint32(min(len(data), 1<<30)),
			flags:    unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL,
			userData: uint64(i),
		}
	}
	r.sqTail.Store(tail + uint32(len(conns)))
	submitted := r.enter(len(conns), 0)
	r.sqTail.Store(tail + uint32(submitted)) // withdraws what the kernel did not take

	head := r.cqHead.Load()
	for int(r.cqTail.Load()-head) < submitted {
		r.enter(0, submitted)
	}
	for range submitted {
		done := r.completions[head%uint32(len(r.completions))]
		r.results[done.userData] = done.result
		head++
	}
	r.cqHead.Store(head)
	return r.results[:submitted]
}

func (r *ring) enter(submit, await int) (submitted int) {
	var flags uintptr
	if await > 0 {
		flags = ringEnterGetEvents
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(submit), uintptr(await), flags, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func (r *ring) close() {
	_ = unix.Munmap(r.queues) // which only fails if it was never mapped
	_ = unix.Munmap(r.entries)
	_ = unix.Close(r.fd)
}
