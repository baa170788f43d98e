"""Jobs in Python, with and without a planted fault. argv[1] chooses one."""

import concurrent.futures
import http.server
import multiprocessing
import queue
import sys
import threading
import time

kept = []


def in_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    threads[0].join()


def parse_records():
    while True:
        total = 0
        for i in range(100000):
            total += i * i


def answer_requests():
    while True:
        time.sleep(0.001)


def gil():
    in_threads(parse_records, answer_requests, answer_requests)


def keep_history():
    kept.append(b"x" * (100000 + len(kept)))


def leak():
    while True:
        keep_history()
        time.sleep(0.01)


def upload():
    time.sleep(0.02)


def lock():
    shared = threading.Lock()

    def work():
        while True:
            with shared:
                upload()
            time.sleep(0.001)

    in_threads(work, work, work, work)


def next_batch():
    return queue.Queue().get()


def pool():
    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        list(executor.map(time.sleep, [0.01] * 4))
        threading.Event().wait()


def processes():
    with multiprocessing.Pool(3):
        time.sleep(1000)


def server():
    http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler).serve_forever()


if __name__ == "__main__":
    print("done", flush=True)
    globals()[sys.argv[1]]()
