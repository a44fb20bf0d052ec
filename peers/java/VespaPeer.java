import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.yahoo.document.DataType;
import com.yahoo.document.Document;
import com.yahoo.document.DocumentPut;
import com.yahoo.document.DocumentType;
import com.yahoo.document.DocumentTypeManager;
import com.yahoo.document.DocumentUpdate;
import com.yahoo.document.datatypes.TensorFieldValue;
import com.yahoo.document.json.JsonReader;
import com.yahoo.io.GrowableByteBuffer;
import com.yahoo.slime.Cursor;
import com.yahoo.slime.Inspector;
import com.yahoo.slime.Slime;
import com.yahoo.slime.SlimeUtils;
import com.yahoo.tensor.Tensor;
import com.yahoo.tensor.TensorAddress;
import com.yahoo.tensor.TensorType;
import com.yahoo.tensor.Tensors;
import com.yahoo.tensor.serialization.JsonFormat;
import com.yahoo.tensor.serialization.TypedBinaryFormat;
import com.yahoo.yolean.Exceptions;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.util.Base64;
import java.util.Optional;

/** Answers each line of JSON, [request, ...arguments], with another. Tensors travel as their binary form in base64. */
public class VespaPeer {
  static String binary(Tensor tensor) {
    return Base64.getEncoder().encodeToString(TypedBinaryFormat.encode(tensor));
  }

  static Tensor decoded(String binary) {
    return TypedBinaryFormat.decode(Optional.empty(), GrowableByteBuffer.wrap(Base64.getDecoder().decode(binary)));
  }

  /** Each cell is its labels in the order of the sorted dimensions, and then its value as text. */
  static Tensor built(TensorType type, Inspector cells) {
    Tensor.Builder builder = Tensor.Builder.of(type);
    for (int at = 0; at < cells.entries(); at++) {
      Inspector cell = cells.entry(at);
      String[] labels = new String[type.rank()];
      for (int axis = 0; axis < labels.length; axis++) labels[axis] = cell.entry(axis).asString();
      builder.cell(TensorAddress.ofLabels(labels), Double.parseDouble(cell.entry(labels.length).asString()));
    }
    return builder.build();
  }

  static void write(Tensor tensor, Cursor answer) {
    answer.setString("binary", binary(tensor));
    answer.setString("literal", tensor.toString());
    Cursor forms = answer.setObject("json");
    for (String form : new String[] {"short", "long", "hex", "short-value", "long-value", "hex-value"}) {
      var options = new JsonFormat.EncodeOptions(!form.startsWith("long"), form.endsWith("value"), form.startsWith("hex"));
      forms.setString(form, new String(JsonFormat.encode(tensor, options), UTF_8));
    }
  }

  /** Reads a list of operations on documents of type "doc" with one tensor field, as a server does. */
  static void feed(TensorType type, String field, String operations, Cursor documents) {
    var schema = new DocumentType("doc");
    schema.addField(field, DataType.getTensor(type));
    var types = new DocumentTypeManager();
    types.register(schema);
    var reader = new JsonReader(types, new ByteArrayInputStream(operations.getBytes(UTF_8)), new JsonFactory());
    for (var operation = reader.next(); operation != null; operation = reader.next()) {
      var stored = operation instanceof DocumentPut put ? put.getDocument() : new Document(schema, operation.getId());
      if (operation instanceof DocumentUpdate update) update.applyTo(stored);
      var value = (TensorFieldValue) stored.getFieldValue(field);
      Cursor document = documents.addObject();
      document.setString("id", operation.getId().toString());
      document.setBool("creates", !(operation instanceof DocumentUpdate change) || change.getCreateIfNonExistent());
      document.setString("binary", binary(value.getTensor().get()));
    }
  }

  static void answer(Inspector request, Cursor answer) {
    String first = request.entry(1).asString(), second = request.entry(2).asString();
    switch (request.entry(0).asString()) {
      case "build" -> answer.setString("binary", binary(built(TensorType.fromSpec(first), request.entry(2))));
      case "write" -> write(decoded(first), answer);
      case "literal" -> answer.setString("binary", binary(Tensor.from(first)));
      case "json" -> answer.setString("binary", binary(JsonFormat.decode(TensorType.fromSpec(first), second.getBytes(UTF_8))));
      case "feed" -> feed(TensorType.fromSpec(first), second, request.entry(3).asString(), answer.setArray("documents"));
      case "packBits" -> answer.setString("binary", binary(Tensors.packBits(decoded(first))));
      default -> throw new IllegalStateException("unknown request");
    }
  }

  public static void main(String[] arguments) throws Exception {
    var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      Cursor answer = new Slime().setObject();
      try {
        answer(SlimeUtils.jsonToSlimeOrThrow(line).get(), answer);
      } catch (RuntimeException error) {
        answer.setString("error", error.getClass().getSimpleName() + ": " + Exceptions.toMessageString(error));
      }
      System.out.write(SlimeUtils.toJsonBytes(answer));
      System.out.println();
    }
  }
}
