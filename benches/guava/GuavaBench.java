import com.google.common.util.concurrent.RateLimiter;
import java.util.Arrays;
import java.util.stream.IntStream;

/** Prints the median nanoseconds per admitted tryAcquire, shared among the given number of threads. */
public final class GuavaBench {
  private static final int CALLS = 2_000_000;
  private static final int ROUNDS = 9;

  public static void main(String[] args) {
    int threads = Integer.parseInt(args[0]);
    RateLimiter limiter = RateLimiter.create(1e9);
    double[] nanos = new double[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
      long start = System.nanoTime();
      long granted = IntStream.range(0, threads).parallel().mapToLong(t -> run(limiter, CALLS / threads)).sum();
      nanos[round] = (double) (System.nanoTime() - start) / CALLS;
      if (granted == 0) {
        throw new IllegalStateException("nothing was granted");
      }
    }
    Arrays.sort(nanos);
    System.out.println(nanos[ROUNDS / 2]);
  }

  private static long run(RateLimiter limiter, int calls) {
    long granted = 0;
    for (int call = 0; call < calls; call++) {
      granted += limiter.tryAcquire() ? 1 : 0;
    }
    return granted;
  }
}
