"""Watching a process's connections."""

import os
import subprocess

from tests.servers import program

# Sees what Python's audit hooks cannot: the connections of libpq, ONNX Runtime and other native code.
LOG_CONNECTIONS = r"""
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

int connect(int fd, const struct sockaddr *to, socklen_t size) {
    const struct sockaddr_in *ip = (const void *)to;
    if (to->sa_family == AF_INET && ip->sin_addr.s_addr == htonl(INADDR_LOOPBACK)) {
        fprintf(stderr, "NETWORK port %d\n", ntohs(ip->sin_port));
    } else if (to->sa_family != AF_UNIX) {
        fprintf(stderr, "NETWORK elsewhere\n");
        return errno = EPERM, -1;
    }
    return ((typeof(&connect))dlsym(RTLD_NEXT, "connect"))(fd, to, size);
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **out) {
    if (host && strcmp(host, "127.0.0.1")) {
        fprintf(stderr, "NETWORK name %s\n", host);
        return EAI_FAIL;
    }
    return ((typeof(&getaddrinfo))dlsym(RTLD_NEXT, "getaddrinfo"))(host, port, hints, out);
}
"""


def run_watched(command, folder, input=None):
    """The output of a command that must succeed, and each connection or look-up that it tried. Linux only."""
    library = folder / "log_connections.so"
    compile_it = [program("cc"), "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-ldl"]
    subprocess.run(compile_it, input=LOG_CONNECTIONS.encode(), check=True)
    # A bare environment: no model cache, and none of the variables that turn telemetry off.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(folder), "LD_PRELOAD": str(library)}
    done = subprocess.run(command, input=input, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, {line for line in done.stderr.splitlines() if "NETWORK" in line}
