"""The part of WASI 0.2 that the tests call. Versions are mixed, as they are in real components.

A line defines a resource, a type, or a function, whose name may begin with a resource's. A handle
is `own` unless its type begins with &. An interface can use the names of those before it, so
a # tells apart two types of one name. A ! in place of the dot marks a static function, or with
`new` a constructor.
"""

FILE_ERRORS = """access would-block already bad-descriptor busy deadlock quota exist file-too-large
    illegal-byte-sequence in-progress interrupted invalid io is-directory loop too-many-links
    message-size name-too-long no-device no-entry no-lock insufficient-memory insufficient-space
    not-directory not-empty not-recoverable unsupported no-tty no-such-device overflow not-permitted
    pipe read-only invalid-seek text-file-busy cross-device""".split()

SOCKET_ERRORS = """unknown access-denied not-supported invalid-argument out-of-memory timeout
    concurrency-conflict not-in-progress would-block invalid-state new-socket-limit
    address-not-bindable address-in-use remote-unreachable connection-refused connection-reset
    connection-aborted datagram-too-large name-unresolvable temporary-resolver-failure
    permanent-resolver-failure""".split()

HTTP_ERRORS = """DNS-timeout DNS-error=DNS-error-payload destination-not-found
    destination-unavailable destination-IP-prohibited destination-IP-unroutable connection-refused
    connection-terminated connection-timeout connection-read-timeout connection-write-timeout
    connection-limit-reached TLS-protocol-error TLS-certificate-error
    TLS-alert-received=TLS-alert-received-payload HTTP-request-denied HTTP-request-length-required
    HTTP-request-body-size=option(u64) HTTP-request-method-invalid HTTP-request-URI-invalid
    HTTP-request-URI-too-long HTTP-request-header-section-size=option(u32)
    HTTP-request-header-size=option(field-size-payload)
    HTTP-request-trailer-section-size=option(u32) HTTP-request-trailer-size=field-size-payload
    HTTP-response-incomplete HTTP-response-header-section-size=option(u32)
    HTTP-response-header-size=field-size-payload HTTP-response-body-size=option(u64)
    HTTP-response-trailer-section-size=option(u32) HTTP-response-trailer-size=field-size-payload
    HTTP-response-transfer-coding=option(string) HTTP-response-content-coding=option(string)
    HTTP-response-timeout HTTP-upgrade-failed HTTP-protocol-error loop-detected configuration-error
    internal-error=option(string)""".split()

WORLD = {
    "wasi:io/error@0.2.0": """
        resource error
        error.to-debug-string: -> string""",
    "wasi:io/poll@0.2.1": """
        resource pollable
        pollable.ready: -> bool
        pollable.block:
        poll: list(&pollable) -> list(u32)""",
    "wasi:io/streams@0.2.2": """
        resource input-stream
        resource output-stream
        stream-error = variant(last-operation-failed=error closed)
        input-stream.read: u64 -> result(list(u8) stream-error)
        input-stream.blocking-read: u64 -> result(list(u8) stream-error)
        input-stream.blocking-skip: u64 -> result(u64 stream-error)
        input-stream.subscribe: -> pollable
        output-stream.check-write: -> result(u64 stream-error)
        output-stream.write: list(u8) -> result(_ stream-error)
        output-stream.blocking-write-and-flush: list(u8) -> result(_ stream-error)
        output-stream.write-zeroes: u64 -> result(_ stream-error)
        output-stream.blocking-write-zeroes-and-flush: u64 -> result(_ stream-error)
        output-stream.blocking-splice: &input-stream u64 -> result(u64 stream-error)
        output-stream.subscribe: -> pollable""",
    "wasi:clocks/monotonic-clock@0.2.3": """
        subscribe-instant: u64 -> pollable
        subscribe-duration: u64 -> pollable""",
    "wasi:clocks/wall-clock@0.2.4": """
        datetime = record(seconds=u64 nanoseconds=u32)
        now: -> datetime""",
    "wasi:random/random@0.2.5": "get-random-bytes: u64 -> list(u8)",
    "wasi:cli/environment@0.2.6": """
        get-environment: -> list(tuple(string string))
        get-arguments: -> list(string)""",
    "wasi:cli/exit@0.2.12": """
        exit: result(_ _)
        exit-with-code: u8""",
    "wasi:cli/stdin@0.2.7": "get-stdin: -> input-stream",
    "wasi:cli/stdout@0.2.8": "get-stdout: -> output-stream",
    "wasi:cli/stderr@0.2.9": "get-stderr: -> output-stream",
    "wasi:cli/terminal-output@0.2.10": "resource terminal-output",
    "wasi:cli/terminal-stderr@0.2.11": "get-terminal-stderr: -> option(terminal-output)",
    "wasi:filesystem/types@0.2.99": f"""
        resource descriptor
        resource directory-entry-stream
        error-code#1 = enum({" ".join(FILE_ERRORS)})
        descriptor-type = enum(unknown block-device character-device directory fifo symbolic-link \
            regular-file socket)
        descriptor-flags = flags(read write file-integrity-sync data-integrity-sync \
            requested-write-sync mutate-directory)
        path-flags = flags(symlink-follow)
        open-flags = flags(create directory exclusive truncate)
        descriptor-stat = record(type=descriptor-type link-count=u64 size=u64 \
            data-access-timestamp=option(datetime) data-modification-timestamp=option(datetime) \
            status-change-timestamp=option(datetime))
        new-timestamp = variant(no-change now timestamp=datetime)
        directory-entry = record(type=descriptor-type name=string)
        metadata-hash-value = record(lower=u64 upper=u64)
        descriptor.read-via-stream: u64 -> result(input-stream error-code#1)
        descriptor.write-via-stream: u64 -> result(output-stream error-code#1)
        descriptor.append-via-stream: -> result(output-stream error-code#1)
        descriptor.get-flags: -> result(descriptor-flags error-code#1)
        descriptor.set-size: u64 -> result(_ error-code#1)
        descriptor.read: u64 u64 -> result(tuple(list(u8) bool) error-code#1)
        descriptor.write: list(u8) u64 -> result(u64 error-code#1)
        descriptor.read-directory: -> result(directory-entry-stream error-code#1)
        descriptor.create-directory-at: string -> result(_ error-code#1)
        descriptor.stat-at: path-flags string -> result(descriptor-stat error-code#1)
        descriptor.set-times-at: path-flags string new-timestamp new-timestamp -> result(_ \
            error-code#1)
        descriptor.link-at: path-flags string &descriptor string -> result(_ error-code#1)
        descriptor.open-at: path-flags string open-flags descriptor-flags -> result(descriptor \
            error-code#1)
        descriptor.readlink-at: string -> result(string error-code#1)
        descriptor.remove-directory-at: string -> result(_ error-code#1)
        descriptor.rename-at: string &descriptor string -> result(_ error-code#1)
        descriptor.symlink-at: string string -> result(_ error-code#1)
        descriptor.unlink-file-at: string -> result(_ error-code#1)
        descriptor.is-same-object: &descriptor -> bool
        descriptor.metadata-hash-at: path-flags string -> result(metadata-hash-value error-code#1)
        directory-entry-stream.read-directory-entry: -> result(option(directory-entry) error-code#1)
        filesystem-error-code: &error -> option(error-code#1)""",
    "wasi:filesystem/preopens@0.2.0": "get-directories: -> list(tuple(descriptor string))",
    "wasi:sockets/network@0.2.0": f"""
        resource network
        error-code#2 = enum({" ".join(SOCKET_ERRORS)})
        ip-address-family = enum(ipv4 ipv6)
        ipv4-address = tuple(u8 u8 u8 u8)
        ipv6-address = tuple(u16 u16 u16 u16 u16 u16 u16 u16)
        ip-address = variant(ipv4=ipv4-address ipv6=ipv6-address)
        ipv4-socket-address = record(port=u16 address=ipv4-address)
        ipv6-socket-address = record(port=u16 flow-info=u32 address=ipv6-address scope-id=u32)
        ip-socket-address = variant(ipv4=ipv4-socket-address ipv6=ipv6-socket-address)""",
    "wasi:sockets/instance-network@0.2.0": "instance-network: -> network",
    "wasi:sockets/ip-name-lookup@0.2.0": """
        resource resolve-address-stream
        resolve-addresses: &network string -> result(resolve-address-stream error-code#2)
        resolve-address-stream.resolve-next-address: -> result(option(ip-address) error-code#2)
        resolve-address-stream.subscribe: -> pollable""",
    "wasi:sockets/tcp@0.2.0": """
        resource tcp-socket
        shutdown-type = enum(receive send both)
        tcp-socket.start-bind: &network ip-socket-address -> result(_ error-code#2)
        tcp-socket.finish-bind: -> result(_ error-code#2)
        tcp-socket.start-connect: &network ip-socket-address -> result(_ error-code#2)
        tcp-socket.finish-connect: -> result(tuple(input-stream output-stream) error-code#2)
        tcp-socket.start-listen: -> result(_ error-code#2)
        tcp-socket.finish-listen: -> result(_ error-code#2)
        tcp-socket.accept: -> result(tuple(tcp-socket input-stream output-stream) error-code#2)
        tcp-socket.local-address: -> result(ip-socket-address error-code#2)
        tcp-socket.remote-address: -> result(ip-socket-address error-code#2)
        tcp-socket.keep-alive-idle-time: -> result(u64 error-code#2)
        tcp-socket.set-keep-alive-idle-time: u64 -> result(_ error-code#2)
        tcp-socket.send-buffer-size: -> result(u64 error-code#2)
        tcp-socket.set-send-buffer-size: u64 -> result(_ error-code#2)
        tcp-socket.subscribe: -> pollable
        tcp-socket.shutdown: shutdown-type -> result(_ error-code#2)""",
    "wasi:sockets/tcp-create-socket@0.2.0": """
        create-tcp-socket: ip-address-family -> result(tcp-socket error-code#2)""",
    "wasi:sockets/udp@0.2.0": """
        resource udp-socket
        resource incoming-datagram-stream
        resource outgoing-datagram-stream
        incoming-datagram = record(data=list(u8) remote-address=ip-socket-address)
        outgoing-datagram = record(data=list(u8) remote-address=option(ip-socket-address))
        udp-socket.start-bind: &network ip-socket-address -> result(_ error-code#2)
        udp-socket.finish-bind: -> result(_ error-code#2)
        udp-socket.stream: option(ip-socket-address) -> result(tuple(incoming-datagram-stream \
            outgoing-datagram-stream) error-code#2)
        udp-socket.local-address: -> result(ip-socket-address error-code#2)
        incoming-datagram-stream.receive: u64 -> result(list(incoming-datagram) error-code#2)
        incoming-datagram-stream.subscribe: -> pollable
        outgoing-datagram-stream.check-send: -> result(u64 error-code#2)
        outgoing-datagram-stream.send: list(outgoing-datagram) -> result(u64 error-code#2)""",
    "wasi:sockets/udp-create-socket@0.2.0": """
        create-udp-socket: ip-address-family -> result(udp-socket error-code#2)""",
    "wasi:http/types@0.2.3": f"""
        resource fields
        resource incoming-request
        resource outgoing-request
        resource request-options
        resource response-outparam
        resource incoming-response
        resource outgoing-response
        resource incoming-body
        resource outgoing-body
        resource future-trailers
        resource future-incoming-response
        method = variant(get head post put delete connect options trace patch other=string)
        scheme = variant(HTTP HTTPS other=string)
        DNS-error-payload = record(rcode=option(string) info-code=option(u16))
        TLS-alert-received-payload = record(alert-id=option(u8) alert-message=option(string))
        field-size-payload = record(field-name=option(string) field-size=option(u32))
        error-code#3 = variant({" ".join(HTTP_ERRORS)})
        header-error = variant(invalid-syntax forbidden immutable)
        http-error-code: &error -> option(error-code#3)
        fields!new: -> fields
        fields!from-list: list(tuple(string list(u8))) -> result(fields header-error)
        fields.get: string -> list(list(u8))
        fields.has: string -> bool
        fields.set: string list(list(u8)) -> result(_ header-error)
        fields.append: string list(u8) -> result(_ header-error)
        fields.delete: string -> result(_ header-error)
        fields.entries: -> list(tuple(string list(u8)))
        fields.clone: -> fields
        incoming-request.path-with-query: -> option(string)
        incoming-request.authority: -> option(string)
        incoming-request.headers: -> fields
        incoming-request.consume: -> result(incoming-body _)
        outgoing-request!new: fields -> outgoing-request
        outgoing-request.method: -> method
        outgoing-request.set-method: method -> result(_ _)
        outgoing-request.set-path-with-query: option(string) -> result(_ _)
        outgoing-request.set-scheme: option(scheme) -> result(_ _)
        outgoing-request.set-authority: option(string) -> result(_ _)
        outgoing-request.headers: -> fields
        outgoing-request.body: -> result(outgoing-body _)
        request-options!new: -> request-options
        request-options.set-first-byte-timeout: option(u64) -> result(_ _)
        request-options.set-between-bytes-timeout: option(u64) -> result(_ _)
        response-outparam!set: response-outparam result(outgoing-response error-code#3)
        incoming-response.status: -> u16
        incoming-response.headers: -> fields
        incoming-response.consume: -> result(incoming-body _)
        outgoing-response!new: fields -> outgoing-response
        outgoing-response.set-status-code: u16 -> result(_ _)
        outgoing-response.body: -> result(outgoing-body _)
        incoming-body.stream: -> result(input-stream _)
        incoming-body!finish: incoming-body -> future-trailers
        outgoing-body.write: -> result(output-stream _)
        outgoing-body!finish: outgoing-body option(fields) -> result(_ error-code#3)
        future-trailers.subscribe: -> pollable
        future-trailers.get: -> option(result(result(option(fields) error-code#3) _))
        future-incoming-response.subscribe: -> pollable
        future-incoming-response.get: -> option(result(result(incoming-response \
            error-code#3) _))""",
    "wasi:http/outgoing-handler@0.2.3": """
        handle: outgoing-request option(request-options) -> result(future-incoming-response \
            error-code#3)""",
}
