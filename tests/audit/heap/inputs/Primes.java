// Uses threads, files, direct buffers and zlib, which reach the JVM's native libraries.
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.stream.IntStream;
import java.util.zip.GZIPOutputStream;

public class Primes {
    public static void main(String[] arguments) throws Exception {
        long count = IntStream.range(2, 3000).parallel()
            .filter(n -> IntStream.range(2, n).noneMatch(d -> n % d == 0)).count();
        Path file = Path.of("primes.gz");
        try (var out = new GZIPOutputStream(Files.newOutputStream(file))) {
            out.write(Long.toString(ByteBuffer.allocateDirect(8).putLong(count).getLong(0)).getBytes());
        }
        System.out.println(count + " " + Files.size(file));
    }
}
