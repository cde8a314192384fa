/* Preloaded into every process of a run, so it depends on nothing but libc. In a program that has
 * loaded libtorch, it asks devfix for the stand-in and starts it. Elsewhere it does nothing.
 *
 * The question is the path of libtorch_cpu.so, the program's path and the time at which its code
 * was last written. The answer is the path of the stand-in and its settings, or nothing. Each field
 * ends in a zero byte.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define NO_STANDIN 2 /* the exit status */

struct survey {
  const char* libtorch;
  bool is_python;
  long long newest_ns;
};

static int note_object(struct dl_phdr_info* object, size_t size, void* data) {
  struct survey* found = (struct survey*)data;
  const char* path = object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe";
  const char* slash = strrchr(path, '/');
  const char* name = slash ? slash + 1 : path;
  struct stat status;
  (void)size;
  if (strncmp(name, "libtorch_cpu.so", strlen("libtorch_cpu.so")) == 0) found->libtorch = path;
  if (strcmp(name, "libtorch_python.so") == 0) found->is_python = true;
  if (stat(path, &status) == 0) {
    long long written = status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec;
    if (written > found->newest_ns) found->newest_ns = written;
  }
  return 0;
}

/* Carrying on would run the program on the CPU, and pass it. */
static void give_up(const char* reason) {
  fprintf(stderr, "devfix: the stand-in CUDA library cannot start: %s\n", reason);
  _exit(NO_STANDIN);
}

static int connect_to_devfix(const char* folder) {
  struct sockaddr_un address;
  int directory = open(folder, O_PATH | O_CLOEXEC);
  int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  memset(&address, 0, sizeof address);
  address.sun_family = AF_UNIX;
  /* The folder's own path may be too long for an address. */
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", directory);
  if (connect(line, (struct sockaddr*)&address, sizeof address) != 0) give_up("the run has ended");
  close(directory);
  return line;
}

static void send_field(int line, const char* text) {
  send(line, text, strlen(text) + 1, MSG_NOSIGNAL);
}

static void send_path(int line, const char* path) {
  char resolved[PATH_MAX];
  send_field(line, realpath(path, resolved) ? resolved : path);
}

static void ask(const char* folder, const struct survey* found, char* answer, size_t room) {
  int line = connect_to_devfix(folder);
  char written[32];
  size_t length = 0;
  snprintf(written, sizeof written, "%lld", found->newest_ns);
  send_path(line, found->libtorch);
  send_path(line, "/proc/self/exe");
  send_field(line, written);
  shutdown(line, SHUT_WR);
  for (;;) {
    ssize_t count = read(line, answer + length, room - length);
    if (count > 0)
      length += (size_t)count;
    else if (count == 0 || errno != EINTR)
      break;
  }
  close(line);
}

static void report_failure(const char* folder, const char* reason) {
  char path[PATH_MAX];
  FILE* file;
  snprintf(path, sizeof path, "%s/failure", folder);
  if ((file = fopen(path, "w"))) {
    fputs(reason, file);
    fclose(file);
  }
  _exit(NO_STANDIN);
}

__attribute__((constructor)) static void attach(void) {
  typedef const char* (*start_function)(const char* folder, const char* settings);
  static bool has_run;
  static char answer[2 * PATH_MAX];
  const char* folder = getenv("DEVFIX_STANDIN");
  struct survey found = {NULL, false, 0};
  void* standin;
  const char* failure;
  if (has_run) return;
  has_run = true;
  dl_iterate_phdr(note_object, &found);
  if (!folder || !found.libtorch || found.is_python) return;
  ask(folder, &found, answer, sizeof answer - 2);
  if (!answer[0]) _exit(NO_STANDIN); /* devfix knows why, and says so */
  if (!(standin = dlopen(answer, RTLD_NOW))) report_failure(folder, dlerror());
  failure = ((start_function)dlsym(standin, "devfix_start"))(folder, answer + strlen(answer) + 1);
  if (failure) report_failure(folder, failure);
}

/* The program's own shared libraries are initialised before this one, and may choose their device
 * then. libtorch remembers its first answer, so these two questions start the stand-in early. */

static void* after_attaching(const char* symbol) {
  void* next;
  attach();
  if ((next = dlsym(RTLD_NEXT, symbol))) return next;
  /* RTLD_NEXT does not see a libtorch that Python has loaded. */
  return dlsym(dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD), symbol);
}

#define IS_AVAILABLE "_ZN5torch4cuda12is_availableEv"
#define DEVICE_COUNT "_ZN5torch4cuda12device_countEv"

bool is_available(void) __asm__(IS_AVAILABLE);
bool is_available(void) { return ((bool (*)(void))after_attaching(IS_AVAILABLE))(); }

size_t device_count(void) __asm__(DEVICE_COUNT);
size_t device_count(void) { return ((size_t (*)(void))after_attaching(DEVICE_COUNT))(); }
