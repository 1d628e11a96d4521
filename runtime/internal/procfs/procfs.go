// Package procfs reads what Linux's /proc says about processes. Where there is no
// /proc, or the process has gone, its functions return zero values.
//
// It imports very little, because a sandbox's init uses it before the rest of the
// program is initialised.
package procfs

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Tick is the unit of a Stat's processor time.
const Tick = 10 * time.Millisecond

// Path returns the path of an entry in a process's folder.
func Path(pid int, entry string) string { return "/proc/" + strconv.Itoa(pid) + "/" + entry }

// Numbers lists the entries of a folder that are numbers, such as threads or open files.
func Numbers(folder string) (numbers []int) {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// Children returns the processes that any thread of a process has started or adopted.
func Children(pid int) (children []int) {
	for _, thread := range Numbers(Path(pid, "task")) {
		list, _ := os.ReadFile(Path(pid, "task/"+strconv.Itoa(thread)+"/children"))
		for field := range strings.FieldsSeq(string(list)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	return children
}

// Family yields the given processes and all their descendants, parents first.
func Family(roots ...int) func(yield func(pid int) bool) {
	return func(yield func(int) bool) {
		for generation := roots; len(generation) > 0; {
			for _, pid := range generation {
				if !yield(pid) {
					return
				}
			}
			parents := generation
			generation = nil
			for _, pid := range parents {
				generation = append(generation, Children(pid)...)
			}
		}
	}
}

// HasSocket reports whether a process has the socket with this inode open.
func HasSocket(pid int, inode uint64) bool {
	socket := "socket:[" + strconv.FormatUint(inode, 10) + "]"
	// The newest file is most often the last.
	for _, fd := range slices.Backward(Numbers(Path(pid, "fd"))) {
		if target, _ := os.Readlink(Path(pid, "fd/"+strconv.Itoa(fd))); target == socket {
			return true
		}
	}
	return false
}

// Stat is what a process, or one of its threads, is doing.
type Stat struct {
	// Runnable says that it is on a processor, or waits for one.
	Runnable bool
	// Awake says that it has neither ended nor been stopped by a signal.
	Awake         bool
	Parent, Group int
	Threads, Nice int
	// Ticks is the processor time that it has used.
	Ticks int
}

// ReadStat reads a file such as /proc/PID/stat.
func ReadStat(file string) Stat {
	content, _ := os.ReadFile(file)
	// The program's name comes first, in brackets, and can hold anything.
	fields := strings.Fields(string(content[strings.LastIndexByte(string(content), ')')+1:]))
	if len(fields) < 18 {
		return Stat{}
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(fields[i])
		return n
	}
	return Stat{
		Runnable: fields[0] == "R", Awake: !strings.Contains("TtZX", fields[0]),
		Parent: number(1), Group: number(2),
		Ticks: number(11) + number(12), Nice: number(16), Threads: number(17),
	}
}

// Threads yields the ID and the Stat of each thread of a process.
func Threads(pid int) func(yield func(id int, stat Stat) bool) {
	return func(yield func(int, Stat) bool) {
		for _, id := range Numbers(Path(pid, "task")) {
			if !yield(id, ReadStat(Path(pid, "task/"+strconv.Itoa(id)+"/stat"))) {
				return
			}
		}
	}
}

// IsStopped reports whether no thread of a process can run.
func IsStopped(pid int) bool {
	for _, thread := range Threads(pid) {
		if thread.Awake {
			return false
		}
	}
	return true
}

// IdleTime reads from a file such as /proc/uptime how long the cores have been idle, in sum.
func IdleTime(file string) time.Duration {
	content, _ := os.ReadFile(file)
	_, seconds, _ := strings.Cut(strings.TrimSpace(string(content)), " ")
	idle, _ := strconv.ParseFloat(seconds, 64)
	return time.Duration(idle * float64(time.Second))
}

// Table is a file with a name and a number on each line, such as /proc/meminfo.
type Table string

// ReadTable reads such a file.
func ReadTable(file string) Table {
	content, _ := os.ReadFile(file)
	return "\n" + Table(content)
}

// Value returns the number on a line. A size in kB becomes one in bytes.
func (t Table) Value(name string) int64 {
	_, rest, found := strings.Cut(string(t), "\n"+name+":")
	if !found {
		_, rest, _ = strings.Cut(string(t), "\n"+name+" ")
	}
	line, _, _ := strings.Cut(rest, "\n")
	digits, inKB := strings.CutSuffix(strings.TrimSpace(line), " kB")
	value, _ := strconv.ParseInt(digits, 10, 64)
	if inKB {
		return value << 10
	}
	return value
}

// ReadNumber reads a file that holds one number. It is 0 for anything else, such as "max".
func ReadNumber(file string) int64 {
	content, _ := os.ReadFile(file)
	value, _ := strconv.ParseInt(strings.TrimSpace(string(content)), 10, 64)
	return value
}
