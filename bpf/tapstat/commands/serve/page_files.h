/* The files of the live page, which are built into tapstat. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_PAGE_FILES_H
#define BPF_TAPSTAT_COMMANDS_SERVE_PAGE_FILES_H

#include "bpf/tapstat/os/embed.h"

#define PAGE_SCRIPT(X, name)                                                                       \
    X(name##_js, "/page/" #name ".js", "serve/page/" #name ".js", "text/javascript")

/* X(symbol, route, path under commands/, content type) */
#define PAGE_FILES(X)                                                                              \
    X(index_html, "/", "serve/page/index.html", "text/html")                                       \
    X(icon_svg, "/page/icon.svg", "serve/page/icon.svg", "image/svg+xml")                          \
    X(page_css, "/page/page.css", "serve/page/page.css", "text/css")                               \
    X(graph_css, "/page/flame.css", "profile/flame.css", "text/css")                               \
    X(graph_js, "/page/flame.js", "profile/flame.js", "text/javascript")                           \
    PAGE_SCRIPT(X, address)                                                                        \
    PAGE_SCRIPT(X, cells)                                                                          \
    PAGE_SCRIPT(X, chart)                                                                          \
    PAGE_SCRIPT(X, draw)                                                                           \
    PAGE_SCRIPT(X, page)                                                                           \
    PAGE_SCRIPT(X, panels)                                                                         \
    PAGE_SCRIPT(X, profile)                                                                        \
    PAGE_SCRIPT(X, table)

#define PAGE_FILE_EMBED(symbol, route, path, type) EMBED(symbol, "bpf/tapstat/commands/" path);
#define PAGE_FILE_ROUTE(symbol, route, path, type)                                                 \
    {route, type "; charset=utf-8", .text = (symbol)},

#endif
