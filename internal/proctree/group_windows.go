package proctree

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object. Closing it ends its processes, even if this one is killed.
type group windows.Handle

func start(cmd *exec.Cmd) (group, error) {
	job, err := newJob()
	if err != nil {
		return 0, fmt.Errorf("create a job object: %w", err)
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// Suspended, it cannot start a child before it is in the job.
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED
	if err = cmd.Start(); err == nil {
		if err = adopt(job, cmd.Process.Pid); err != nil {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	}
	if err != nil {
		_ = windows.CloseHandle(job)
		return 0, err
	}
	return group(job), nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		_ = windows.CloseHandle(job)
	}
	return job, err
}

// adopt puts a suspended process in a job, and lets it run.
func adopt(job windows.Handle, pid int) error {
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	process, err := windows.OpenProcess(access, false, uint32(pid))
	if err != nil {
		return fmt.Errorf("open the process: %w", err)
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(job, process); err != nil {
		return fmt.Errorf("put the process in a job object: %w", err)
	}
	if code, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process)); code != 0 {
		return fmt.Errorf("resume the process: %w", windows.NTStatus(code))
	}
	return nil
}

// Windows has no gentler request than the end of input, which has been given.
func (group) interrupt()  {}
func (group) alive() bool { return false }

func (g group) kill() {
	_ = windows.TerminateJobObject(windows.Handle(g), 1)
	_ = windows.CloseHandle(windows.Handle(g))
}

func status(state *os.ProcessState) int { return state.ExitCode() }
